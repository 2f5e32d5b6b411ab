"""Text files, and the words of benchdnn's batch files, which may list other such files."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pdkit.errors import InvalidArgument

BATCH = "--batch="
MAX_DEPTH, MAX_LISTED_FILES = 16, 1000
# A word, in which quotes protect spaces, or else a comment.
_WORD = re.compile(r'#.*|(?:"[^"]*"|\S)+')


@contextlib.contextmanager
def located(place: str) -> Iterator[None]:
    """Make errors say where their problem came from."""
    try:
        yield
    except InvalidArgument as error:
        raise InvalidArgument(f"{place}: {error}") from None


def read_lines(path: str | os.PathLike[str]) -> list[str]:
    """A file's lines. An empty one is added, so that messages number the line even of a file that has only one."""
    try:
        # Stray bytes can do no harm in a name, a comment or a log's other lines, and elsewhere they are an error.
        text = Path(path).read_text("utf-8", "replace")
    except (OSError, ValueError) as error:
        raise InvalidArgument(f"{path}: {getattr(error, 'strerror', error)}") from None
    if "\0" in text[:16]:
        raise InvalidArgument(f"{path}: this is not UTF-8 text; if it is UTF-16, save it again as UTF-8")
    return [*text.replace("\ufeff", "").split("\n"), ""]  # files that were joined have a byte-order mark each


def line_of(place: str, number: int, lines: Sequence[str]) -> str:
    return f"{place}:{number}" if len(lines) > 1 else place


def words_in(lines: Sequence[str], place: str, folder: Path) -> Iterator[tuple[str, str]]:
    """Each word with its place. ``--batch=FILE`` stands for the words of that file, found from ``folder``."""
    return _followed(lines, place, folder, 0, [])


def _followed(
    lines: Sequence[str], place: str, folder: Path, depth: int, seen: list[Path]
) -> Iterator[tuple[str, str]]:
    for number, word in _words(lines):
        where = line_of(place, number, lines)
        if not word.lower().startswith(BATCH):
            yield where, word
            continue
        # The name is UTF-8 like the rest of the file, whatever the locale.
        path = folder / os.fsdecode(word[len(BATCH) :].strip('"').encode())
        seen.append(path)
        with located(where):
            if depth == MAX_DEPTH:
                raise InvalidArgument(f"--batch lists are nested over {MAX_DEPTH} deep; does {path} lead to itself?")
            if len(seen) > MAX_LISTED_FILES:
                raise InvalidArgument(f"--batch lists name over {MAX_LISTED_FILES} files")
            listed = read_lines(path)
        yield from _followed(listed, str(path), path.parent, depth + 1, seen)


def _words(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """The words of a batch file, less comments, each with its line number. A final backslash joins two."""
    start, pending = 0, ""
    for number, line in enumerate(lines, 1):
        for word in _WORD.findall(line):
            if word.startswith("#"):
                break
            start, pending = start if pending else number, pending + word.removesuffix("\\")
            if not word.endswith("\\"):
                yield start, pending
                pending = ""
    if pending:
        yield start, pending
