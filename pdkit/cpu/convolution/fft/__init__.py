"""Long kernels by the fast Fourier transform, in blocks that overlap."""
