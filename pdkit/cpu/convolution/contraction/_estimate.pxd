# What the two estimates of a problem's time share.
#
# They count the steps that a driver takes, and weigh each by its nanoseconds on one core. The weights were fitted to
# the times of 1,500 problems of benchmarks/cases.py on Ice Lake, and an estimate is usually within 35 % of its time.

from libc.math cimport ceil

from pdkit.cpu.convolution.contraction._terms cimport Terms


# What matters to the time besides the terms.
cdef struct Setting:
    double sizes[4]  # by Role. The batch may not be the problem's own
    double lanes
    bint channels_last, is_integer, is_converted, packs_weights


cdef inline double shares(double count, double size) noexcept:
    return ceil(count / size)


cdef inline Setting setting_of(Terms terms, double lanes, bint channels_last) noexcept:
    cdef Setting setting
    cdef int role
    for role in range(4):
        setting.sizes[role] = terms.sizes[role]
    setting.lanes, setting.channels_last = lanes, channels_last
    setting.is_integer = setting.is_converted = setting.packs_weights = False
    return setting
