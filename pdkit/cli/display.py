"""The commands' rows as text for people."""

import collections
import textwrap
from collections.abc import Container, Iterator, Sequence

from pdkit.cli.commands import Row
from pdkit.cli.layers import SHORT_TYPES

_TIMES = {"ms": "ms", "gflops": "GFLOP/s", "default_ms": "default ms", "logged_ms": "logged ms"}


def explanations(rows: Sequence[Row]) -> Iterator[str]:
    for index, row in enumerate(rows):
        yield "\n" * (index > 0) + " ".join(filter(None, (row["name"], row["problem"])))
        if "direction" in row:
            yield f"  {_setting(row)} {row['attributes']}".rstrip()
        yield from (f"  {'skipped' if row['status'] == 'skipped' else 'note'}: {note}" for note in row["notes"])
        if "reason" in row:
            yield f"  {row['status']}: {row['reason']}"
        verdicts = []
        for candidate in row.get("candidates", ()):
            verdict = "accepts" if candidate["accepted"] else f"declines: {candidate['reason']}"
            if candidate["accepted"] and candidate["name"] == row.get("implementation"):
                verdict = f"CHOSEN: {row['algorithm']} algorithm, {row['scratchpad_bytes']:,} bytes of scratch memory"
            verdicts.append(["", candidate["name"], verdict])
        yield from aligned(verdicts)


def results(rows: Sequence[Row], timed: bool) -> Iterator[str]:
    """A table, then what did not fit in it."""
    times = [key for key in _TIMES if timed and any(row.get(key) for row in rows)]
    table = [["#", "layer", "count", "setting", "implementation", *([_TIMES[key] for key in times] or ["result"])]]
    for number, row in enumerate(rows, 1):
        layer = " ".join(filter(None, (row["name"], row["problem"])))
        setting = _setting(row) + " +attr" * bool(row["attributes"]) if "direction" in row else ""
        ran = row.get("implementation") or (row["status"] if times else "")
        figures = [_figure(row.get(key)) for key in times] or [row["status"]]
        table.append([str(number), layer, str(row["count"]), setting, ran, *figures])
    if times and len(rows) > 1:
        table.append(["", "total of those timed, by count", "", "", "", *(_figure(total(rows, key)) for key in times)])
    yield from aligned(table, right={0, 2, *range(5, 5 + len(times))})

    remarks = collections.defaultdict(list)
    for number, row in enumerate(rows, 1):
        for remark in dict.fromkeys([*row["notes"], *filter(None, [row.get("reason")])]):
            remarks[remark].append(str(number))
    if remarks:
        yield ""
    for remark, numbers in remarks.items():
        yield f"all: {remark}" if len(numbers) == len(rows) > 1 else f"#{', '.join(numbers)}: {remark}"
    for reproducer in dict.fromkeys(row["reproducer"] for row in rows if "reproducer" in row):
        yield "\n" + textwrap.indent(reproducer, "    ")
    if not timed:
        counts = collections.Counter(row["status"] for row in rows)
        yield "\n" + ", ".join(f"{count} {status}" for status, count in counts.items())


def total(rows: Sequence[Row], key: str) -> float | None:
    """A time over the rows that were timed, if each has it."""
    timed = [row for row in rows if row["status"] == "timed"]
    if key == "gflops" or not timed or any(row.get(key) is None for row in timed):
        return None
    return float(sum(row[key] * row["count"] for row in timed))


def _setting(row: Row) -> str:
    types = [SHORT_TYPES[name] for name in row["dtypes"]]
    layouts = ":".join(layout.removeprefix("channels_") for layout in dict.fromkeys(row["layouts"]))
    types_text = types[0] if len(set(types)) == 1 else ":".join(types)
    return f"{row['direction']} {types_text} {layouts}" + " bias" * bool(row["bias"])


def _figure(value: float | None) -> str:
    return "" if value is None else f"{value:.{3 if value < 10 else 1}f}"


def aligned(table: list[list[str]], right: Container[int] = ()) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for row in table:
        cells = (cell.rjust(widths[at]) if at in right else cell.ljust(widths[at]) for at, cell in enumerate(row))
        yield "  ".join(cells).rstrip()
