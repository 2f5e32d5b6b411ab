# Added by Cython.
__test__: dict[str, str]
__pyx_capi__: dict[str, object]
