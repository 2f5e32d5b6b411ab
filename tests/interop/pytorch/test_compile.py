"""The back end behaves as eager mode does, whatever surrounds the operators that it takes."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest

import pdkit
from tests.interop.pytorch.compiling import Compiled, assert_same, fresh_inference, torch  # noqa: F401
from tests.support import registered

pytestmark = pytest.mark.peers
nn, F = torch.nn, torch.nn.functional
checkpoint = pytest.importorskip("torch.utils.checkpoint").checkpoint


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1, bias=False), nn.BatchNorm2d(8), nn.ReLU(inplace=True))
        self.body = nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.GroupNorm(2, 8), nn.Dropout(0.0, inplace=True))
        self.up, self.head = nn.ConvTranspose2d(16, 2, 2, 2), nn.Linear(8, 5)

    def forward(self, x):
        x = self.stem(x)
        y = self.body(x)
        y += x
        y.relu_()
        pooled = F.adaptive_avg_pool2d(y, 1).view(y.size(0), -1)
        return {"map": self.up(torch.cat([x, y], 1)), "logits": self.head(pooled), "width": y.shape[3]}


def image(*shape):
    return torch.randn(shape or (2, 3, 10, 12))


def operators_in(function, *arguments):
    with torch.profiler.profile() as profile:
        function(*arguments)
    return {event.name for event in profile.events()}


def test_the_back_end_is_found_by_name_and_takes_the_whole_model():
    model, x = Residual().eval(), image()
    compiled = torch.compile(model, backend="pdkit", mode="max-autotune")
    assert_same(compiled(x), model(x))
    assert {name for name in operators_in(compiled, x) if "::" in name} <= {
        "aten::empty",
        "aten::set_",
        "aten::detach",
        "aten::lift_fresh",
    }


@pytest.mark.parametrize("last", ["input", "weights"])
def test_channels_last(last):
    model, x = Residual().eval(), image()
    function = Compiled(model.to(memory_format=torch.channels_last) if last == "weights" else model)
    result = function.check(x.contiguous(memory_format=torch.channels_last) if last == "input" else x)
    assert result["map"].is_contiguous(memory_format=torch.channels_last)
    assert function.calls == ["run"]


def test_inputs_that_are_views():
    function = Compiled(nn.Conv1d(3, 4, 2), dynamic=False)
    for x in image(2, 3, 9)[..., 1::2], image(3, 1).expand(2, 3, 5), torch._neg_view(image(2, 3, 6)[..., 1:]):
        function.check(x)


def test_changing_sizes_share_one_graph():
    function = Compiled(Residual().eval())
    for shape in (2, 3, 10, 12), (3, 3, 11, 9), (5, 3, 7, 20), (3, 3, 11, 9):
        function.check(image(*shape))
    assert (function.graphs, function.calls) == (2, ["run", "run"])


def test_numbers_that_change():
    layer = nn.Conv2d(3, 4, 1)
    function = Compiled(lambda x, end, gain, slope: F.leaky_relu(layer(x)[..., :end] * gain, slope), dynamic=True)
    for numbers in (-2, 0.5, 0.1), (-3, 4.0, 0.1), (-3, 4.0, 0.7), (5, -1.5, 0.7):
        function.check(image(), *numbers)
    assert set(function.calls) == {"run"}


def test_results_belong_to_the_caller():
    function = Compiled(nn.Conv2d(3, 4, 1))
    first = function(image())
    kept = first.clone()
    function.check(image()).zero_()
    assert torch.equal(first, kept)
    assert first._base is None


def test_graph_breaks_and_other_operators():
    first, second = nn.Conv2d(3, 4, 1), nn.Conv2d(4, 4, 3)

    def model(x):
        y = first(x).relu()
        mask = torch.arange(x.shape[3]) > 2  # no part of the stretch, which goes on
        z = second(y)
        z = second(torch.fft.fft(z).real) + y.mean()
        if z.sum() > 0:
            z = -z
        return second(z), y * mask

    function = Compiled(model)
    for sign in (1, -1):
        function.check(image() + 100 * sign)
    assert "conv2d" not in function.calls
    assert function.calls[:5] == ["arange", "gt", "run", "fft_fft", "real"]


def written_through_a_view(layer, x):
    y = layer(x)
    part = y[:, :2]
    part.mul_(2)
    y[:, 1] = 3
    return layer(y), part


def written_while_viewed(layer, x):
    y = layer(x)
    flat = y.flatten(2)
    y.relu_()
    return layer(y), flat * 1


def written_to_the_input(layer, x):
    before = layer(x)
    x += before
    return layer(F.relu(x[:1], inplace=True)), before, x


def read_before_the_write(layer, x):
    y = layer(x)
    doubled = y * 2
    alias = F.dropout(y, 0.1, False)
    alias.add_(1).sigmoid_()
    return doubled, y, alias


def written_through_data(layer, x):
    y = layer(x)
    data = y.data
    y.add_(1)
    return data * 1, layer(y)


def written_to_a_slice_alone(layer, x):
    return layer(x)[:, 1:].relu_()


def views_of_one_result(layer, x):
    y = layer(x)
    return y, y.transpose(1, 3), *y.chunk(2, 1), y.view(-1)[3:], y, y.clone(), x[0], layer.weight.flatten().detach()


def reshaped_in_place(layer, x):
    y = layer(x)
    z = y.flatten(2).relu()
    return y.transpose_(2, 3).unsqueeze_(0) * 2, z


def random_numbers(layer, x):
    torch.manual_seed(1)
    return F.dropout(layer(x), 0.5) + torch.rand_like(x) + layer(torch.rand_like(x))


@pytest.mark.parametrize(
    "model",
    [
        written_through_a_view,
        written_while_viewed,
        written_to_the_input,
        read_before_the_write,
        written_through_data,
        written_to_a_slice_alone,
        views_of_one_result,
        reshaped_in_place,
        random_numbers,
    ],
)
def test_writes_and_aliases(model):
    layer = nn.Conv2d(3, 3, 1)
    function = Compiled(lambda x: model(layer, x))
    for _ in range(2):
        function.check(image())
    assert ("run" in function.calls) == (model is not reshaped_in_place)


def test_arguments_that_overlap_only_in_a_later_call():
    layer = nn.Conv2d(3, 3, 1)

    def model(x, other):
        y = layer(x)
        other.zero_()
        return y + 1

    function, x = Compiled(model), image()
    function(x, image())
    wanted = layer(x) + 1
    assert_same(function(x, x[:]), wanted)
    assert function.graphs == 1


def test_sizes_that_depend_on_data():
    layer = nn.Linear(3, 4)
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True):
        function = Compiled(lambda x: layer(layer(x)[x[:, 0] > 0][:, :3]) * x.sum().item(), fullgraph=True)
        for _ in range(2):
            function.check(image(9, 3))


@pytest.mark.parametrize("inside", [False, True])
def test_autocast(inside):
    first, second = nn.Conv2d(3, 4, 1), nn.Linear(12, 5)

    def model(x):
        y = first(x)
        with torch.autocast("cpu", enabled=inside):
            return y, second(y.float()).relu()

    with torch.autocast("cpu", enabled=not inside):
        Compiled(model).check(image(), tolerance=1e-2)


def test_inference_mode():
    function = Compiled(Residual().eval())
    with torch.inference_mode():
        assert function.check(image())["map"].is_inference()
    assert function.calls == ["run"]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "transform", [torch.vmap, lambda f: lambda x: torch.func.jvp(f, (x,), (x,))], ids=["vmap", "jvp"]
)
def test_function_transforms(transform):
    layer = nn.Conv2d(3, 4, 1)
    Compiled(transform(lambda x: layer(x).relu())).check(image())


def test_other_devices():
    result = Compiled(nn.Conv2d(3, 4, 1, device="meta"))(image().to("meta"))
    assert (result.device.type, result.shape) == ("meta", (2, 4, 10, 12))


def test_a_training_step_gives_eager_gradients():
    theirs, x = Residual(), image()
    theirs.stem.requires_grad_(False).eval()
    ours = copy.deepcopy(theirs)
    function = Compiled(ours)

    def step(model):
        with torch.enable_grad():
            results = model(x)
            (results["map"].sin().sum() + results["logits"].square().sum()).backward()

    step(function), step(theirs)
    assert_same([each.grad for each in ours.parameters()], [each.grad for each in theirs.parameters()])
    assert function.calls.count("run") == 1  # the frozen part
    found = operators_in(step, function)
    assert {name for name in found if "convolution" in name or "pdkit::" in name} >= {"pdkit::weight_gradient"}
    assert "aten::convolution" not in found


@pytest.mark.parametrize("middle", [nn.Dropout(), nn.BatchNorm2d(4)], ids=["random", "counting"])
def test_checkpoints_give_eager_gradients(middle):
    theirs, x = nn.Sequential(nn.Conv2d(3, 4, 1), middle, nn.Conv2d(4, 4, 1)), image()
    ours = copy.deepcopy(theirs)

    def loss(model):
        return checkpoint(model, x, use_reentrant=False).sin().sum()

    def step(function, model):
        torch.manual_seed(1)
        with torch.enable_grad():
            function(model).backward()
        return [each.grad for each in model.parameters()][::2], model.state_dict()

    function = Compiled(loss, fullgraph=True)
    assert_same(step(function, ours), step(loss, theirs))
    assert "aten::convolution" not in operators_in(step, function, ours)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_gradients_switched_inside_the_model(mode):
    frozen, trained = nn.Conv2d(3, 4, 1), nn.Conv2d(4, 4, 1)

    def model(x):
        with mode():
            y = frozen(x)
        y = y if mode is torch.no_grad else y.clone()
        return y, trained(y.relu_())

    function = Compiled(model)
    with torch.enable_grad():
        function.check(image())
    assert function.calls.count("run") == 1


def test_a_converted_model():
    from pdkit.interop.torch import convert

    function = Compiled(convert(Residual().eval()), fullgraph=True)
    function.check(image())
    assert function.calls == ["run"]


def test_a_registered_implementation_is_chosen():
    class Sevens(pdkit.ConvolutionForward):
        def execute(self, ctx):
            ctx["dst"][...] = 7

    function = Compiled(nn.Conv2d(3, 4, 1))
    function.check(image())
    with registered(Sevens):
        assert function(image()).unique().tolist() == [7]
    function.check(image())


def test_threads():
    model, images = Residual().eval(), [image() for _ in range(8)]
    function = torch.no_grad()(Compiled(model))
    function(images[0])
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(function, images)), list(map(model, images)))


def test_direct_is_exact_on_small_integers():
    model = nn.Conv2d(64, 64, 3, bias=False)
    model.weight.random_(-3, 4)
    x = torch.randint(-3, 4, (1, 64, 34, 34)).float()
    result = Compiled(model, options={"algorithm": "direct"})(x)
    assert torch.equal(result.double(), F.conv2d(x.double(), model.weight.double()))


@pytest.mark.parametrize(
    ("options", "message"), [({"algorithm": "quick"}, "'auto' or 'direct'"), ({"freezing": True}, "not 'freezing'")]
)
def test_bad_options(options, message):
    with pytest.raises(RuntimeError, match=message):
        Compiled(nn.Conv2d(3, 4, 1), options=options)(image())
