cpdef object layouts(tuple arrays)
cdef object plain_layouts(tuple arrays)
