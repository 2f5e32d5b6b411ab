"""The implementations of convolution, each with its driver in ``_name.pyx``."""
