"""The command's options, and its exit status."""

import argparse
import contextlib
import dataclasses
import io
import json
import os
import pkgutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pdkit._framework.dispatch import register, unregister
from pdkit._runtime.build_report import VERSION, configuration, show_config
from pdkit._runtime.threads import set_num_threads
from pdkit.cli import commands, display
from pdkit.cli.files import BATCH, located
from pdkit.cli.inputs import Overrides, needing_onnx, read_layers
from pdkit.cli.layers import LAYOUTS
from pdkit.cli.limits import check_size
from pdkit.cli.progress import Progress
from pdkit.errors import Error, InvalidArgument
from pdkit.primitives.convolution.base import ALGORITHMS, Convolution
from pdkit.primitives.convolution.geometry import MAX_STEP
from pdkit.testing.case import BASES
from pdkit.testing.catalogue import topics
from pdkit.testing.checks import check_class, check_topics
from pdkit.testing.reproducers import source

OK, FAILED, BAD_INPUT, NOTHING_RAN = range(4)
# As a shell reports a command that SIGINT or SIGPIPE ended.
INTERRUPTED, PIPE_CLOSED = 130, 141

_COMMANDS = {
    "info": "show the versions, threads, instruction set and kernels in use",
    "explain": "show which implementation takes each problem, and why the others decline",
    "check": "compare results with the reference; with --impl and no problems, run the whole test kit",
    "bench": "time each problem",
    "run": "run an ONNX model",
}
_EXAMPLE = "example: pdkit bench mb1ic64ih56oc64kh3ph1 --dtype uint8"


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may have letters that the locale lacks
    parser = _parser()
    options, rest = parser.parse_known_args(argv)
    for word in rest:
        if options.command == "run" and not word.startswith("-"):
            options.inputs.append(word)
            continue
        if options.command in ("info", "run"):
            parser.error(f"{options.command} has no option {word.partition('=')[0]}")
        if word.startswith("-") and word != "-" and not word.startswith(BATCH):
            parser.error(
                f"{options.command} has no option {word.partition('=')[0]}, and of benchdnn's takes only --batch"
            )
        options.problems.append(word)
    try:
        status = {"info": _info, "run": _run_model}.get(options.command, _run)(options)
        sys.stdout.flush()
        return status
    except Error as error:
        print(f"pdkit: {error}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush complains
        return PIPE_CLOSED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "pdkit", description="See what pdkit does with a layer or a model.", epilog=_EXAMPLE
    )
    parser.add_argument("--version", action="version", version=f"pdkit {VERSION}")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, summary in _COMMANDS.items():
        add = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False).add_argument
        add("--json", action="store_true", help="print JSON")
        if name == "info":
            continue
        add("--algorithm", choices=ALGORITHMS, default="auto", help="default: auto")
        add("--threads", type=int, metavar="N")
        add("--shape", action="append", dest="shapes", metavar="[INPUT=]SHAPE", help="of a model's input: 1x3x64x64")
        if name == "run":
            _add_model_options(add)
            continue
        add(
            "problems",
            nargs="*",
            metavar="PROBLEM",
            help="a problem, a file of them, a log, a .onnx file, or - for stdin",
        )
        add("--impl", metavar="MODULE:CLASS", help="use this subclass alone")
        add("--direction", choices=BASES, help="default: a log's, or --impl's, or forward")
        add("--dtype", metavar="TYPE", help="one type, or src:weights:dst; default: a log's, or float32")
        add("--layout", choices=LAYOUTS, help="default: a log's, or channels_last")
        add("--bias", action=argparse.BooleanOptionalAction, help="default: a log's, or yes except for backward data")
        add("--post-ops", metavar="CHAIN", help="as in a log, such as sum+relu or binary_add:f32:15+clip:0:6")
        add("--batch-size", type=_within(int, 0, MAX_STEP), metavar="N", help="replace each problem's mb")
        add("--pack-each-call", action="store_true", help="act as pdkit.conv does, and not as a layer")
        if name == "bench":
            add("--seconds", type=_within(float, 0, 3600), default=0.2, help="for each problem; default: 0.2")
    return parser


def _add_model_options(add: Callable[..., Any]) -> None:
    add("model", metavar="MODEL", help="an ONNX file")
    add("inputs", nargs="*", metavar="[INPUT=]FILE", help="a .npy file for each, or a .npz file; default: made up")
    add("--save", type=Path, metavar="FILE", help="write the results to a .npz file, or the only one to a .npy file")
    add("--profile", action="store_true", help="print the steps by time, with their implementations")
    add("--check", action="store_true", help="compare the results with ONNX Runtime's")
    add("--tolerance", type=_within(float, 0, 1e9), help="for --check; default: 0.001, or more for narrow types")
    add("--impl", metavar="MODULE:CLASS", help="register this subclass first")


def _within(kind: Callable[[str], float], low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= kind(text) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}, not {text}")
        return kind(text)

    return number


def _info(options: argparse.Namespace) -> int:
    if options.json:
        print(json.dumps(configuration(), indent=2))
    else:
        show_config()
    return OK


def _run_model(options: argparse.Namespace) -> int:
    with needing_onnx():
        from pdkit.cli import run
    if options.threads is not None:
        set_num_threads(options.threads)
    with contextlib.ExitStack() as stack:
        if options.impl is not None:
            stack.callback(unregister, register(_imported(options.impl)))
        with _printing_aside():
            report = run.run_model(options)
    if options.json:
        print(json.dumps({"configuration": configuration(), **report}, indent=2))
    else:
        print(*run.report_lines(report), sep="\n")
    return _status({report["status"]})


def _run(options: argparse.Namespace) -> int:
    command, implementation = options.command, None if options.impl is None else _imported(options.impl)
    overrides = Overrides(**{field.name: getattr(options, field.name) for field in dataclasses.fields(Overrides)})
    if options.threads is not None:
        set_num_threads(options.threads)
    if not options.problems:
        if not (command == "check" and implementation and overrides == Overrides()):
            raise InvalidArgument(f"{command} needs a problem, a file or a log; {_EXAMPLE.replace('bench', command)}")
        if options.algorithm != "auto" or options.pack_each_call:
            raise InvalidArgument("--algorithm and --pack-each-call need a problem; the test kit chooses its own")
        return _run_kit(implementation, options.json)

    if implementation and not issubclass(implementation, Convolution):
        name = implementation.__name__
        raise InvalidArgument(
            f"problems are convolutions, and {name} is not; use `check --impl` alone, or `run --impl`"
        )
    layers = read_layers(options.problems, overrides, implementation.direction if implementation else "forward")
    for layer in layers:
        if layer.case is not None:
            with located(layer.place):
                check_size(layer.case, command)
    seconds = getattr(options, "seconds", 0)
    settings, rows = commands.Settings(implementation, options.algorithm, not options.pack_each_call, seconds), []
    with _printing_aside(), Progress(layers, "problems") as progress:
        for layer in progress:
            with located(layer.place):
                rows.append(commands.run(command, layer, settings))

    if options.json:
        totals = {"total_ms": display.total(rows, "ms")} if command == "bench" else {}
        print(json.dumps({"configuration": configuration(), "layers": rows, **totals}, indent=2))
    else:
        print(
            *display.explanations(rows) if command == "explain" else display.results(rows, command == "bench"), sep="\n"
        )
    return _status({row["status"] for row in rows})


def _run_kit(implementation: type, as_json: bool) -> int:
    with _printing_aside(), Progress(list(topics(implementation)), "topics") as progress:
        report = check_topics(implementation, progress)
        # Wording a failure runs the class again, in search of the smallest case.
        outcomes = *report.failed, *report.declined, *report.passed
        if as_json:
            cases = [{"case": source(outcome.case), **commands.outcome_row(outcome)} for outcome in outcomes]
            text = json.dumps({"configuration": configuration(), "cases": cases}, indent=2)
        else:
            text = str(report)
    print(text)
    return _status({outcome.status for outcome in outcomes})


def _printing_aside() -> contextlib.AbstractContextManager[Any]:
    """What the user's class prints must not end up in the JSON."""
    return contextlib.redirect_stdout(sys.stderr)


def _status(statuses: set[str]) -> int:
    return FAILED if "failed" in statuses else NOTHING_RAN if statuses <= {"declined", "skipped"} else OK


def _imported(name: str) -> Any:
    if ":" not in name:
        raise InvalidArgument(f"--impl takes module:Class, not {name!r}")
    folder, qualified = os.path.split(name)
    # With no folder this is the current one, which ``python -m`` searches and an installed script does not.
    sys.path.insert(0, os.path.abspath(folder))
    with located(f"--impl {name}"), _printing_aside():
        try:
            implementation = pkgutil.resolve_name(qualified.replace(".py:", ":"))
        except (ImportError, SyntaxError, AttributeError, ValueError) as error:
            raise InvalidArgument(str(error)) from None
        check_class(implementation)
    return implementation
