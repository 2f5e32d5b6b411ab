"""A lazy attribute is computed once, and holds no lock meanwhile."""

import threading

from pdkit._runtime.lazy import Lazy


class Holder:
    def __init__(self, compute):
        self.compute = compute

    @Lazy
    def value(self):
        return self.compute()


def test_the_value_is_kept():
    holder = Holder(object)
    assert holder.value is holder.value is not Holder(object).value


def test_a_stalled_computation_blocks_no_other():
    started, release = threading.Event(), threading.Event()
    holder, seen = Holder(lambda: started.set() or release.wait(10)), []
    thread = threading.Thread(target=lambda: seen.append(holder.value))
    thread.start()
    started.wait()
    holder.compute = lambda: "first"
    assert holder.value == "first"
    release.set()
    thread.join()
    assert seen == ["first"]
