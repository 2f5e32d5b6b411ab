cdef double count_pairs(Py_ssize_t size, Py_ssize_t outputs, Py_ssize_t stride, Py_ssize_t taps, Py_ssize_t dilation,
                        Py_ssize_t padding) noexcept
