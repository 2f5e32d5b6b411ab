"""SciPy's linear filters, with its names, arguments and results. SciPy itself is never imported."""

from pdkit.interop.scipy import ndimage, signal

__all__ = ["ndimage", "signal"]
