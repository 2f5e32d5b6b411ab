"""Rows as text, and as the JSON that the chart is drawn from."""

import importlib.metadata
import json
import os
import re
import statistics
from pathlib import Path

from pdkit._runtime.build_report import configuration

PACKAGES = ("torch", "onnxruntime", "openvino", "scipy", "opencv-python", "opencv-python-headless")


def ratios(row):
    """Each other contestant's time over the first one's."""
    (_, first), *others = row.seconds.items()
    return {name: time / first for name, time in others}


def line(row):
    factors = {name: f" x{ratio:.2f}" for name, ratio in ratios(row).items()}
    cells = (f"{name} {time * 1e3:8.4f} ms{factors.get(name, '')}" for name, time in row.seconds.items())
    return f"{row.name:45} {'  '.join(cells)}  {row.note}".rstrip()


def summary(rows):
    """Each other contestant's ratios over the rows that it ran. The total counts a layer as often as it occurs."""
    result = {}
    for name in dict.fromkeys(name for row in rows for name in ratios(row)):
        ran = [row for row in rows if name in row.seconds]
        factors = [ratios(row)[name] for row in ran]
        shares = [row.repeats * next(iter(row.seconds.values())) for row in ran]
        result[name] = {
            "total": statistics.fmean(factors, shares),
            "geomean": statistics.geometric_mean(factors),
            "worst": min(factors),
            "worst_row": ran[factors.index(min(factors))].name,
            "rows": len(ran),
        }
    return result


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = {each.name: each.version for each in importlib.metadata.distributions() if each.name in PACKAGES}
    caps = {name: value for name, value in os.environ.items() if name in ("PDKIT_MAX_ISA", "ONEDNN_MAX_CPU_ISA")}
    return {"cpu": model[1] if model else "unknown", **configuration(), "peers": versions, "caps": caps}


def save(folder, title, options, rows):
    record = {"title": title, "part": options.part, "quick": options.quick, "machine": machine()}
    record |= {"summary": summary(rows), "rows": [row._asdict() for row in rows]}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{re.sub(r'[^a-z0-9_]+', '-', title.lower())}.json").write_text(json.dumps(record, indent=1) + "\n")
