cimport numpy as cnp

cdef void *address(object array, tuple shape, tuple strides, Py_ssize_t itemsize, bint written) except? NULL
cdef void *vector_address(object array, Py_ssize_t count, Py_ssize_t itemsize) except? NULL
cpdef object empty(tuple shape, cnp.dtype dtype, tuple strides=*)
cpdef bint may_overlap(cnp.ndarray output, inputs) except -1
cpdef cnp.ndarray borrow(Py_ssize_t nbytes)
cpdef give_back(cnp.ndarray buffer)
