"""A report of the build and the machine, for bug reports."""

import platform
from typing import Any

import numpy as np

from pdkit._native import parallel, table

VERSION = "0.1.0"


def configuration() -> dict[str, Any]:
    rows = (table.kernels(arithmetic) for arithmetic in ("f32", "f64", "bf16", "bytes", "words"))
    return {
        "pdkit": VERSION,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "platform": platform.platform(),
        "openmp": parallel.OPENMP,
        "threads": parallel.thread_count(),
        "instruction_set": table.active_isa(),
        "supported": list(table.SUPPORTED),
        "kernels": [f"{row.arithmetic}_{row.isa}" for row in rows if row],
    }


def show_config() -> None:
    """Print the versions, the threads, and the instruction set and kernels in use.

    Examples
    --------
    >>> pdkit.show_config()  # doctest: +ELLIPSIS
    pdkit ...
    instruction set ...
    """
    for name, value in configuration().items():
        if name == "openmp":
            value = "yes" if value else "no: this is a serial build"
        print(f"{name.replace('_', ' '):16}{' '.join(value) if isinstance(value, list) else value}")
