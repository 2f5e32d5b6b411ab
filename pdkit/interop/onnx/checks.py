"""What keeps a bad file from doing harm: its names stay text, and its faults get a place."""

from pdkit.errors import Error, InvalidArgument


def printable(name: str | bytes) -> str:
    """A name with its control characters escaped. Protobuf gives bytes for one that is not UTF-8."""
    text = name.decode(errors="backslashreplace") if isinstance(name, bytes) else name
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def placed(error: Exception, place: str) -> Error:
    """``error`` as one of pdkit's, with a message that begins with where it happened."""
    kind = type(error) if isinstance(error, Error) else InvalidArgument
    return kind(f"{place}: {printable(str(error) or type(error).__name__)}")
