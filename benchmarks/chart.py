"""The chart of whole networks beside other engines, from saved results."""

import json

from benchmarks.measure import Row
from benchmarks.report import ratios

PANELS = {"networks": "ONNX models", "compiled": "PyTorch models through torch.compile"}
AHEAD, BEHIND = "#2a6f97", "#c8553d"


def _bars(record):
    rows = [Row(**row) for row in record["rows"]]
    return [(f"{row.name}: {peer}", ratio) for row in rows for peer, ratio in ratios(row).items()]


def draw(folder, output):
    import matplotlib
    from matplotlib.figure import Figure

    records = [json.loads(path.read_text()) for path in sorted(folder.glob("*.json"))]
    panels = {
        title: bars
        for part, title in PANELS.items()
        if (bars := [bar for record in records if record["part"] == part for bar in _bars(record)])
    }
    if not panels:
        raise SystemExit(f"{folder} has no results of {', '.join(PANELS)} to draw")
    heights = [len(bars) + 1 for bars in panels.values()]
    figure = Figure(figsize=(8, 1.2 + 0.21 * sum(heights)), layout="constrained")
    column = figure.subplots(len(panels), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    for axes, (title, bars) in zip(column, panels.items(), strict=True):
        labels, values = zip(*bars, strict=True)
        colours = [AHEAD if value >= 1 else BEHIND for value in values]
        drawn = axes.barh(labels, [value - 1 for value in values], left=1, color=colours)
        axes.bar_label(drawn, [f"{value:.2f}" for value in values], padding=3, fontsize=8)
        axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set_ylim(len(bars) - 0.4, -0.6)
        axes.tick_params(labelsize=8)
        axes.spines[["top", "right"]].set_visible(False)
    values = [1, *(value for bars in panels.values() for _, value in bars)]
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(values) / 1.4, max(values) * 1.4)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("The other engine's time over pdkit's: above 1, pdkit is faster", fontsize=9)
    machines = sorted({"{cpu}, {threads} threads".format(**record["machine"]) for record in records})
    figure.suptitle("; ".join(machines) + " (a smoke test)" * any(record["quick"] for record in records), fontsize=9)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "pdkit"}):  # small, and the same each time
        figure.savefig(output, metadata={"Date": None})
