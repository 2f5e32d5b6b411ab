"""Time pdkit on Linux, with nothing else running. Every result is checked before it is timed.

A ratio such as x1.50 is that contestant's time over the first one's in its row. A peer that is missing is skipped.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import pdkit
from benchmarks import (
    chart,
    choice,
    cliffs,
    conditions,
    contests,
    filters,
    networks,
    primitives,
    race,
    report,
    variants,
)
from benchmarks.problems import SUITES
from benchmarks.workloads import WORKLOADS

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "benchmarks" / "results"
OVER_SUITES = [race.race, contests.peers, contests.threads, variants.bfloat16]
OTHERS = [networks.networks, contests.compiled, contests.converted]
OTHERS += [contests.overhead, contests.istft, variants.fused, variants.core]
OTHERS += [conditions.new_size, conditions.scaling, conditions.busy]
OTHERS += [primitives.primitives, primitives.grouped_weights]
OTHERS += [filters.filters]
OTHERS += [cliffs.cliffs, cliffs.sweep, choice.choice]
PARTS = {part.__name__.replace("_", "-"): part for part in OVER_SUITES + OTHERS}

MODELS = ("resnet50", "mobilenet_v2", "unet", "beyond_3x3", "varied")
EVERYTHING = [
    *(f"race {suite} --mode {mode}" for mode in ("f32", "int8") for suite in MODELS),
    "race resnet50 --batch 8",
    "race resnet50 --layout first",
    *(f"race resnet50 --mode {mode} --avx2" for mode in ("f32", "int8")),
    *(f"race {suite} --mode bf16" for suite in MODELS[:2]),
    *(f"race {suite} --mode backward-{what} --batch 8" for what in ("data", "weights") for suite in MODELS[:2]),
    "race beyond_3x3 --mode backward-data",
    "race unet --mode backward-weights --batch 2",
    *(f"peers {suite}" for suite in ("resnet50", "mobilenet_v2", "unet", "filters")),
    "peers resnet50 --dtype float64",
    "threads resnet50",
    "bfloat16 resnet50",
    "bfloat16 resnet50 --avx2",
    *(name for name, part in PARTS.items() if part in OTHERS),
]
AVX2 = {"PDKIT_MAX_ISA": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"}


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def make_parser():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    common = argparse.ArgumentParser(add_help=False)
    common.add_argument("--quick", action="store_true", help="a smoke test, whose times mean nothing")
    common.add_argument("--results", type=Path, help="the folder for JSON; benchmarks/results, or none if --quick")
    commands = parser.add_subparsers(dest="part", required=True, metavar="PART")
    commands.add_parser("all", parents=[common], help="Every part, each in a new process.")
    for name, part in PARTS.items():
        command = commands.add_parser(name, parents=[common], help=part.__doc__, description=part.__doc__)
        if part in OVER_SUITES:
            command.add_argument("suite", help=f"{', '.join(SUITES)}, or a file of problems")
            command.add_argument("--batch", type=positive, default=1)
    parsers = commands.choices
    parsers["race"].add_argument("--mode", choices=race.MODES, default="f32")
    parsers["race"].add_argument("--layout", choices=("last", "first"), default="last", help="where channels lie")
    parsers["peers"].add_argument("--dtype", choices=("float32", "float64"), default="float32")
    parsers["networks"].add_argument("models", nargs="*", metavar="MODEL", help=networks.MODELS_HELP)
    parsers["networks"].add_argument("--tolerance", type=float, help="as in pdkit run --check")
    parsers["primitives"].add_argument("name", nargs="?", choices=WORKLOADS, help="one primitive alone")
    parsers["primitives"].add_argument("--match", default="", help="only the rows whose names hold this text")
    parsers["scaling"].add_argument("name", nargs="?", choices=["convolution", *WORKLOADS], help="one primitive alone")
    for name in ("race", "bfloat16"):
        parsers[name].add_argument("--avx2", action="store_true", help="cap pdkit and oneDNN at AVX2")
    for name in ("sweep", "choice"):
        parsers[name].add_argument("--seed", type=int, default=0)
        parsers[name].add_argument("--only", type=int, nargs="+", metavar="NUMBER", help="these cases, and not all")
    drawing = commands.add_parser("chart", help="Draw saved results.")
    drawing.add_argument("--results", type=Path, default=RESULTS)
    drawing.add_argument("--output", type=Path, default=ROOT / "docs" / "performance.svg")
    return parser


def title_of(options):
    """The part and its settings, which also names its file."""
    given = vars(options)
    words = [options.part, Path(given.get("suite", "")).stem, given.get("mode"), given.get("dtype")]
    words += [given.get("name"), given.get("match")]
    words += [f"seed {options.seed}", "in part" * bool(options.only)] if "seed" in given else []
    words += [f"batch {options.batch}"] if given.get("batch", 1) > 1 else []
    words += ["channels first" * (given.get("layout") == "first"), os.environ.get("PDKIT_MAX_ISA")]
    return " ".join(filter(None, words))


def run_part(options):
    title, rows = title_of(options), []
    print(f"== {title}", flush=True)
    for row in PARTS[options.part](options):
        rows.append(row)
        print(report.line(row), flush=True)
    if PARTS[options.part] in (*OVER_SUITES, filters.filters):
        text = "total x{total:.2f}, geomean x{geomean:.2f}, worst x{worst:.2f} ({worst_row}), over {rows} rows"
        for name, figures in report.summary(rows).items():
            print(f"{title}, {name}: {text.format(**figures)}")
    if options.part == "primitives":
        print(*primitives.means(rows), sep="\n")
    if rows and (options.results or not options.quick):
        report.save(options.results or RESULTS, title, options, rows)


def run_everything(options):
    command = [sys.executable, "-m", "benchmarks"]
    flags = ["--quick"] * options.quick + ([f"--results={options.results}"] if options.results else [])
    failed = [line for line in EVERYTHING if subprocess.call([*command, *line.split(), *flags])]
    if failed:
        raise SystemExit(f"failed: {'; '.join(failed)}")


def main():
    options = make_parser().parse_args()
    if getattr(options, "avx2", False) and not AVX2.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | AVX2)  # both libraries read their caps when loaded
    try:
        if options.part == "chart":
            chart.draw(options.results, options.output)
        elif options.part == "all":
            run_everything(options)
        else:
            run_part(options)
    except pdkit.InvalidArgument as error:
        raise SystemExit(str(error)) from None


if __name__ == "__main__":
    main()
