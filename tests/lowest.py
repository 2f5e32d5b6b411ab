"""Print what ``make test-lowest`` installs: each requirement of pyproject.toml at its lower bound, one to a line."""

import tomllib
from pathlib import Path


def requirements():
    settings = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text("utf-8"))
    project, groups = settings["project"], settings["dependency-groups"]
    declared = [*settings["build-system"]["requires"], *project["dependencies"], *groups["test"]]
    for extra in project["optional-dependencies"].values():
        declared += extra
    lowest = {requirement.replace(">=", "==") for requirement in declared if ">=" in requirement}
    # The libraries that the tests compare with may have any version that fits.
    peers = {requirement.partition("=")[0].removesuffix(">") for requirement in groups["peers"]}
    return sorted(lowest | peers)


if __name__ == "__main__":
    print(*requirements(), sep="\n")
