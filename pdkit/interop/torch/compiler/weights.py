"""Keeps a program for each set of weights, for as long as they stay the same."""

import functools
import operator
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import register_optimizer_step_post_hook

from pdkit._graph import Program
from pdkit.interop.torch.tensors import Layout

# Building a program costs about as much as several calls. Once SHORT_LIVES sets of weights in a row have changed before
# STEADY_CALLS calls, as a teacher's do during training, PyTorch runs the stretch until a set has lasted that long.
STEADY_CALLS = 8
SHORT_LIVES = 3

# A write to a whole tensor is all but sure to change one of this many bytes.
SAMPLED_BYTES = 256

Addresses = tuple[int, ...]
_version_of = operator.attrgetter("_version")
_all_watches: "weakref.WeakValueDictionary[int, _Watch]" = weakref.WeakValueDictionary()


class Programs:
    def __init__(self) -> None:
        self._watches: dict[Addresses, _Watch] = {}
        self._short_lives = 0

    def find(self, weights: Sequence[Tensor], build: Callable[[Sequence[Tensor]], Program]) -> Program | None:
        """The program for the weights' present values, or None if they change too often to be worth one."""
        addresses = tuple(map(Tensor.data_ptr, weights))
        watch = self._watches.get(addresses)
        if watch is None or not watch.is_current(weights):
            watch = _Watch(weights, functools.partial(self._retire, addresses))
            # Tensors that have moved no longer count the writes to their old memory, to which they may return.
            for old in list(self._watches.values()):
                if old.identities == watch.identities:
                    old.retire()
            self._retire(addresses)
            self._watches[addresses] = watch
        watch.calls += 1
        if watch.program is None and (self._short_lives < SHORT_LIVES or watch.calls > STEADY_CALLS):
            watch.program = build(weights)
        return watch.program

    def _retire(self, addresses: Addresses, _freed: object = None) -> None:
        if watch := self._watches.pop(addresses, None):
            self._short_lives = self._short_lives + 1 if watch.calls < STEADY_CALLS else 0


class _Watch:
    """The state of some weights. ``retire`` is called when the memory of any is freed, before it can be used again.

    Version counters tell of most writes. But batch normalisation updates its statistics without them, and tensors that
    were made in inference mode have none, so those tensors' bytes are compared, and those of all other vectors. So is
    the start of every other tensor, which shows most writes through ``.data``.
    """

    def __init__(self, weights: Sequence[Tensor], retire: Callable[..., None]) -> None:
        self.program: Program | None = None
        self.calls, self.retire = 0, retire
        self.identities = list(map(id, weights))
        self._storages = [weakref.ref(tensor.untyped_storage(), retire) for tensor in weights]
        self._has_versions = not any(map(Tensor.is_inference, weights))
        self._versions = self._versions_of(weights)
        self._small = [Layout.of(each).bytes_of(each)[: SAMPLED_BYTES if each.dim() > 1 else None] for each in weights]
        self._small_bytes = b"".join(self._small)
        self._others = [Layout.of(each).bytes_of(each) for each in weights if each.dim() > 1 and each.is_inference()]
        self._other_bytes = list(map(bytearray, self._others))
        _all_watches[id(self)] = self

    def is_current(self, weights: Sequence[Tensor]) -> bool:
        if self.identities != list(map(id, weights)) or self._versions != self._versions_of(weights):
            return False
        return self._small_bytes == b"".join(self._small) and self._other_bytes == self._others

    def _versions_of(self, weights: Sequence[Tensor]) -> list[int]:
        counted = weights if self._has_versions else [tensor for tensor in weights if not tensor.is_inference()]
        return list(map(_version_of, counted))


def _after_step(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    """Fused optimisers, and those that write through ``.data``, leave the version counters as they were."""
    if torch.compiler.is_compiling() or not _all_watches:
        return
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    stepped = {id(each) for each in parameters if each.requires_grad or each.grad is not None}
    for reference in _all_watches.valuerefs():  # a list, which other threads cannot change
        if (watch := reference()) and not stepped.isdisjoint(watch.identities):
            watch.retire()


register_optimizer_step_post_hook(_after_step)
