"""The version number that every pickled state carries."""

from typing import Any

from pdkit.errors import InvalidArgument


def unversioned(state: dict[str, Any], subject: str, newest: int) -> dict[str, Any]:
    """A state without its version, which must be one that this release knows."""
    rest = dict(state)
    version = rest.pop("version")
    if version not in range(1, newest + 1):
        raise InvalidArgument(f"{subject} pickled in format {version}; this pdkit reads up to format {newest}")
    return rest
