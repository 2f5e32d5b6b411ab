"""The table of kernels, and which of its builds this process uses."""

cimport cython

from pdkit._native.api cimport PD_MAX_ISAS, PD_MAX_VECTORS, pd_isa, pd_list_isas

import os

from pdkit.errors import InvalidArgument


cdef extern from "kernels/family.h":
    const void *pd_find_family(const char *name, const char *isa, const char *arithmetic)
    const pd_kernels *pd_own_build(const char *isa, int index)

cdef pd_isa isas[PD_MAX_ISAS]
cdef int isa_count = pd_list_isas(isas)

ISAS = tuple([isas[i].name.decode() for i in range(isa_count)])
SUPPORTED = tuple([ISAS[i] for i in range(isa_count) if isas[i].supported])

cdef str active
cdef dict best


@cython.auto_pickle(False)
cdef class Kernels:
    """One arithmetic on one instruction set. A plan keeps its build, so a later cap cannot mismatch its weights."""

    def __init__(self):
        raise TypeError("builds come from kernels()")

    cdef const void *family(self, const char *name) except NULL:
        """The struct of `kernels/families/NAME.c`, for this instruction set and type of real."""
        cdef const void *found = pd_find_family(name, self.reals.isa, self.reals.arithmetic)
        if not found:
            raise LookupError(f"the {name.decode()} kernels were not built")
        return found


cdef Kernels wrap(const pd_kernels *build):
    cdef Kernels kernels = Kernels.__new__(Kernels)
    kernels.build, kernels.isa, kernels.arithmetic = build, build.isa.decode(), build.arithmetic.decode()
    kernels.lanes, kernels.unit_size, kernels.max_vectors = build.lanes, build.unit_size, build.max_vectors
    kernels.per_unit, kernels.has_weight_sums = build.per_unit, build.has_weight_sums
    kernels.masks_lanes = build.masks_lanes
    kernels.max_rows = tuple([build.max_rows[vectors] for vectors in range(PD_MAX_VECTORS + 1)])
    return kernels


def kernels(str arithmetic):
    """The best build for an arithmetic, or None if the instruction set in use lacks it."""
    return best.get(arithmetic)


def active_isa():
    return active


def use_isa(str cap):
    """Use the best instruction set up to `cap` that this CPU has. Earlier choices of kernels stand."""
    global active, best
    cdef int index, slot
    cdef Kernels build
    if cap not in ISAS:
        raise InvalidArgument(f"PDKIT_MAX_ISA is {cap!r}; the instruction sets here are {', '.join(ISAS)}")
    chosen = [name for name in ISAS[: ISAS.index(cap) + 1] if name in SUPPORTED].pop()
    builds, name = {}, chosen
    while name:
        index, slot = ISAS.index(name), 0
        while pd_own_build(isas[index].name, slot):
            build = wrap(pd_own_build(isas[index].name, slot))
            builds.setdefault(build.arithmetic, build)
            slot += 1
        name = isas[index].parent.decode() if isas[index].parent else None
    for build in builds.values():
        build.reals = (<Kernels> builds["f64" if build.arithmetic == "f64" else "f32"]).build
    active, best = chosen, builds


use_isa(os.environ.get("PDKIT_MAX_ISA", "").strip().lower() or ISAS[isa_count - 1])
