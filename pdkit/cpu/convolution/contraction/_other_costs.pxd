from pdkit.cpu.convolution.contraction._estimate cimport Setting
from pdkit.cpu.convolution.contraction._terms cimport Terms


cdef double time_of_others(Terms terms, const Setting *setting) except -1
