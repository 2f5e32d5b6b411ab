"""Contestants with thread pools of their own, each in its own process.

Idle pools spin, so a process is paused while the others are timed. A contestant is "module:function" under
benchmarks.contestants. Given a problem, the function returns a dictionary of the ways that it can run it, and the
fastest counts. A way is a function that returns the result, or a pair of that and an untimed step after it.
"""

import contextlib
import multiprocessing
import os
import pkgutil
import signal

import numpy as np

from benchmarks.measure import PATIENCE, Row, best_of_rounds, check, one_round


class _Ways:
    """What a contestant's process keeps."""

    def __init__(self, target):
        self._prepare, self._ways = pkgutil.resolve_name(f"benchmarks.contestants.{target}"), {}

    def results(self, *arguments):
        """Each way's result on a new problem."""
        ways = self._prepare(*arguments)
        self._ways = {name: way if type(way) is tuple else (way, np.asarray) for name, way in ways.items()}
        return {name: finish(run()) for name, (run, finish) in self._ways.items()}

    def times(self):
        return {name: one_round(run) for name, (run, _) in self._ways.items()}


def _serve(connection, kind, target):
    try:
        served = kind(target)
    except ModuleNotFoundError as error:
        connection.send(str(error))
        return
    connection.send(None)
    while True:
        method, arguments = connection.recv()
        connection.send(getattr(served, method)(*arguments))


class _Contestant:
    def __init__(self, name, kind, target):
        context = multiprocessing.get_context("spawn")
        self.name, (self._connection, theirs) = name, context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, kind, target))
        self._process.start()
        theirs.close()

    def answer(self):
        try:
            answer = self._connection.recv()
        except EOFError:
            raise SystemExit(f"the process of {self.name} failed") from None
        os.kill(self._process.pid, signal.SIGSTOP)
        return answer

    def ask(self, method, *arguments):
        """Call a method of the object in its process."""
        os.kill(self._process.pid, signal.SIGCONT)
        self._connection.send((method, arguments))
        return self.answer()

    def close(self):
        self._process.kill()
        self._process.join()


@contextlib.contextmanager
def arena(targets, kind=_Ways):
    """Start a process with ``kind(target)`` for each name and target. Those that are not installed are left out."""
    # Some hosts set these, and they hold NumPy's matrix product to an older CPU's kernels.
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    with contextlib.ExitStack() as stack:
        present = []
        started = (contextlib.closing(_Contestant(name, kind, target)) for name, target in targets.items())
        for each in list(map(stack.enter_context, started)):
            if missing := each.answer():
                print(f"skipped {each.name}: {missing}")
            else:
                present.append(each)
        yield present


def contest(contestants, name, arguments, quick, patience=PATIENCE):
    """Check every way against the first contestant's first, then time them in turns."""
    wanted, running = None, []
    for each in contestants:
        for way, result in (results := each.ask("results", *arguments)).items():
            wanted = result if wanted is None else wanted
            check(f"{name}, {each.name}, {way}", result, wanted)
        running += [each] * bool(results)

    def time_each():
        return {(each.name, way): time for each in running for way, time in each.ask("times").items()}

    times = best_of_rounds(time_each, quick, patience)
    best = [min((key for key in times if key[0] == each.name), key=times.get) for each in running]
    return Row(name, {key[0]: times[key] for key in best}, " | ".join(way for _, way in best))
