"""A compiled model uses the weights that it has now, and keeps none that it has lost."""

import gc
import weakref

import pytest

from tests.interop.pytorch.compiling import Compiled, assert_same, fresh_inference, torch  # noqa: F401

pytestmark = pytest.mark.peers
nn, increment_version = torch.nn, torch.autograd.graph.increment_version
stretch = pytest.importorskip("pdkit.interop.torch.compiler.stretch")
weights = pytest.importorskip("pdkit.interop.torch.compiler.weights")


def small_model():
    last = nn.utils.parametrizations.weight_norm(nn.Conv2d(8, 2, 1, bias=False))
    return nn.Sequential(nn.Conv2d(3, 8, 3, bias=False), nn.BatchNorm2d(8), nn.Tanh(), last).eval()


def image():
    return torch.randn(2, 3, 6, 6)


@pytest.fixture
def programs(monkeypatch):
    """A weak reference to each program that gets built."""
    built, make = [], stretch.Program

    def remembered(*arguments, **keywords):
        program = make(*arguments, **keywords)
        built.append(weakref.ref(program))
        return program

    monkeypatch.setattr(stretch, "Program", remembered)
    return built


class ThroughData(torch.optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {})

    def step(self):
        for parameter in self.param_groups[0]["params"]:
            parameter.data.sub_(parameter.grad)


def step(model, make_optimizer):
    """Of the end of one matrix alone, since its start and all vectors are compared anyway."""
    model[0].weight.grad = torch.zeros_like(model[0].weight)
    model[0].weight.grad[-1] = 1
    make_optimizer([model[0].weight]).step()


def replace_twice(model):
    """The second tensor is likely to get the address of the original."""
    for _ in range(2):
        model[0].weight.data = torch.randn(8, 3, 3, 3)


def wrap_again(model):
    """The new parameter has the address of the old one, and its version."""
    old = model[0].weight
    model[0].weight = nn.Parameter(old.data)
    for _ in range(old._version):
        model[0].weight[-1, -1].add_(1)


EDITS = {
    "load": lambda model: model.load_state_dict(small_model().state_dict()),
    "assign": lambda model: model.load_state_dict(small_model().state_dict(), assign=True),
    "in place": lambda model: model[0].weight[-1].neg_(),
    "optimiser": lambda model: step(model, lambda each: torch.optim.SGD(each, 0.1)),
    "fused optimiser": lambda model: step(model, lambda each: torch.optim.Adam(each, 0.1, fused=True)),
    "old optimiser": lambda model: step(model, ThroughData),
    "all the data": lambda model: model[0].weight.data.lerp_(torch.ones(()), 0.1),
    "some data, then told": lambda model: (model[0].weight.data[-1].neg_(), increment_version(model[0].weight)),
    "data of a vector": lambda model: model[1].bias.data.add_(1),
    "statistics": lambda model: (model.train()(image() + 5), model.eval()),
    "parametrised": lambda model: model[3].parametrizations.weight.original0.mul_(2),
    "new data": replace_twice,
    "new parameter in old memory": wrap_again,
    "new parameter": lambda model: setattr(model[1], "bias", nn.Parameter(torch.ones(8))),
}


@pytest.mark.parametrize("edit", EDITS)
def test_the_next_call_uses_the_new_weights(edit, programs):
    model, x = small_model(), image()
    function = Compiled(model)
    before = function.check(x)
    function.check(x)
    EDITS[edit](model)
    assert not torch.allclose(function.check(x), before, atol=1e-3)
    assert len(programs) == 2


def test_data_that_is_swapped_out_changed_and_swapped_back():
    """As when each validation swaps in a running average of the weights."""
    function, weight = Compiled(model := small_model()), model[0].weight
    trained, average = weight.data, weight.data.clone()
    for data in average, trained, average:
        weight.data = data
        function.check(image())
        (trained if data is average else average)[-1] += 1


def test_weights_made_in_inference_mode(programs):
    with torch.inference_mode():
        function = Compiled(model := small_model())
        for _ in range(2):
            function.check(image()), function.check(image())
            model[0].weight[-1, -1, -1, -1] += 1
    assert len(programs) == 2


def test_models_of_one_class_share_a_graph_and_keep_their_own_weights(programs):
    models = [nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()) for _ in range(5)]
    function = Compiled(lambda model, x: model(x))
    for model in models * 2:
        function.check(model, image())
    assert (function.graphs, len(programs)) == (1, 5)
    del models[1:], model
    gc.collect()
    assert [program() is not None for program in programs] == [True] + [False] * 4


def test_weights_that_keep_changing_are_left_to_pytorch_until_they_rest(programs):
    function = Compiled(model := small_model())
    for _ in range(10):
        model[0].weight.add_(0.1)
        function.check(image())
    assert len(programs) == weights.SHORT_LIVES
    for _ in range(weights.STEADY_CALLS):
        function.check(image())
    assert len(programs) == weights.SHORT_LIVES + 1


def test_state_in_a_buffer_is_read_in_every_call(programs):
    class Streaming(nn.Module):
        def __init__(self):
            super().__init__()
            self.history, self.taps = nn.Buffer(torch.zeros(1, 2, 2)), nn.Buffer(torch.randn(2, 2, 3))

        def forward(self, x):
            x = torch.cat([self.history, x], 2)
            self.history.copy_(x[..., -2:])
            return nn.functional.conv1d(x, self.taps)

    model, sound = Streaming(), torch.randn(1, 2, 24)
    function = Compiled(model)
    pieces = [function(piece.clone()) for piece in sound.split(4, 2)]
    assert_same(torch.cat(pieces, 2), nn.functional.conv1d(nn.functional.pad(sound, (2, 0)), model.taps))
    assert len(programs) == 1
