"""The exceptions that pdkit raises."""


class Error(Exception):
    """Base of every pdkit error.

    Examples
    --------
    >>> issubclass(pdkit.InvalidArgument, pdkit.Error) and issubclass(pdkit.Unimplemented, pdkit.Error)
    True
    """


class InvalidArgument(Error, ValueError):
    """The request is wrong, so no implementation could run it.

    Examples
    --------
    >>> pdkit.MemoryDesc((-1,), "f4")
    Traceback (most recent call last):
    pdkit.InvalidArgument: shape (-1,) has a negative size
    """


class Unimplemented(Error, NotImplementedError):
    """The request is well formed, but every candidate implementation declined it. The message has their reasons.

    Examples
    --------
    >>> class Idle(pdkit.ConvolutionForward):
    ...     def execute(self, ctx):
    ...         pass
    >>> Idle(src=pdkit.MemoryDesc((1, 1, 2), "f8"), weights=pdkit.MemoryDesc((1, 1, 2), "f8"))
    Traceback (most recent call last):
    pdkit.Unimplemented: src is float64, not float32
    """
