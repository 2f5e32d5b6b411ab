"""Compiles a function beside its eager self, and tells what was left to PyTorch."""

import pytest

from tests.support import assert_close

torch = pytest.importorskip("torch")
compiler = pytest.importorskip("pdkit.interop.torch.compiler")
examples = pytest.importorskip("pdkit.interop.torch.compiler.examples")
leaves = torch.utils._pytree.tree_leaves


@pytest.fixture(autouse=True)
def fresh_inference():
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield


class Compiled:
    """``calls`` names what gives tensors in the graphs that PyTorch runs, where "run" is a stretch."""

    def __init__(self, function, **keywords):
        self.eager, self.calls, self.graphs = function, [], 0
        self._compiled = torch.compile(function, backend=self._backend, **keywords)

    def _backend(self, module, inputs, **keywords):
        forward = compiler.compile_graph(module, inputs, **keywords)
        for node in forward.__self__.graph.nodes:
            name = examples.name_of(node)
            if name == "run" or (name not in ("", "getitem") and examples.tensors_of(node)):
                self.calls.append(name)
        self.graphs += 1
        return forward

    def __call__(self, *arguments):
        return self._compiled(*arguments)

    def check(self, *arguments, tolerance=1e-5):
        """Eager mode's results, and the same writes to the arguments."""
        copies = [
            each.clone() if isinstance(each, torch.Tensor) and each.is_contiguous() else each for each in arguments
        ]
        results = self(*arguments)
        assert_same((results, arguments), (self.eager(*copies), copies), tolerance)
        return results


def assert_same(got, wanted, tolerance=1e-5):
    """Values, types, strides, and which results share memory."""
    got, wanted = leaves(got), leaves(wanted)
    for index, (ours, theirs) in enumerate(zip(got, wanted, strict=True)):
        if not isinstance(theirs, torch.Tensor):
            assert ours == theirs
            continue
        assert (index, *_facts(ours)) == (index, *_facts(theirs))
        try:
            assert_close(ours.detach().double(), theirs.detach().double(), tolerance)
        except AssertionError as error:
            error.add_note(f"in result {index}")
            raise
    assert _sharing(got) == _sharing(wanted)


def _facts(tensor):
    strides = [step for size, step in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]
    return tensor.shape, tensor.dtype, strides, tensor.storage_offset(), tensor.requires_grad


def _sharing(values):
    addresses = [each.untyped_storage().data_ptr() for each in values if isinstance(each, torch.Tensor)]
    return [addresses.index(address) for address in addresses]
