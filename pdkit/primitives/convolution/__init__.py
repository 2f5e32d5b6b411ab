"""Convolution: its geometry, descriptors, reference, functions and layers."""
