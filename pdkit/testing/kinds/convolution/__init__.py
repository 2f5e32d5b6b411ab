"""The kit's cases for convolution."""
