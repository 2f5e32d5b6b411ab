"""Each primitive's descriptors, NumPy reference, functions and layers."""
