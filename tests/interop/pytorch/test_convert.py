import copy
import gc
import io
import runpy
import sys
from pathlib import Path

import pytest

import pdkit
from tests.support import assert_close, registered

pytestmark = pytest.mark.peers
torch = pytest.importorskip("torch")
convert = pytest.importorskip("pdkit.interop.torch").convert
operators = pytest.importorskip("pdkit.interop.torch.operators")
inference = pytest.importorskip("pdkit.interop.torch.inference")
products = pytest.importorskip("pdkit.interop.torch.products")
nn = torch.nn

CASES = [
    ("Conv1d", {"kernel_size": 4, "padding": "same", "dilation": 3}),
    ("Conv1d", {"kernel_size": 3, "stride": 4, "padding": "valid", "bias": False}),
    ("Conv2d", {"kernel_size": (3, 2), "stride": (2, 3), "padding": (2, 1), "groups": 2}),
    ("Conv2d", {"kernel_size": 1}),
    ("Conv2d", {"kernel_size": 1, "stride": (1, 2), "bias": False}),
    ("Conv3d", {"kernel_size": 1, "stride": 2}),
    ("Conv2d", {"kernel_size": 3, "padding": 1, "groups": 4}),
    *(
        ("Conv2d", {"kernel_size": (3, 4), "padding": padding, "padding_mode": mode})
        for mode in ("reflect", "replicate", "circular")
        for padding in ((1, 2), "same")
    ),
    ("Conv3d", {"kernel_size": 3, "stride": 2, "padding": (1, 0, 2), "dilation": (1, 2, 1)}),
    ("ConvTranspose1d", {"kernel_size": 5, "stride": 3, "padding": 2, "output_padding": 1, "bias": False}),
    ("ConvTranspose2d", {"kernel_size": 2, "stride": 2, "output_padding": (1, 0), "groups": 2}),
    ("ConvTranspose2d", {"kernel_size": 3, "dilation": 2, "padding": 1, "output_padding": 1}),
    ("ConvTranspose3d", {"kernel_size": (1, 3, 2), "stride": (1, 2, 2), "padding": (0, 1, 0)}),
]


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def close(got, wanted, tolerance=1e-4):
    assert got.dtype == wanted.dtype
    assert_close(got.detach().double(), wanted.detach().double(), tolerance)


def with_twin(model):
    return convert(copy.deepcopy(model)), model


def small_model():
    return nn.Sequential(nn.Conv2d(3, 8, 3, stride=2, padding=1), nn.Tanh(), nn.ConvTranspose2d(8, 2, 2, stride=2))


def operators_in(function, *arguments):
    with torch.profiler.profile() as profile:
        function(*arguments)
    return {event.name for event in profile.events() if event.name.startswith(("pdkit::", "aten::convolution"))}


def gradients(model, x):
    x = x.detach().requires_grad_()
    y = model(x)
    return y, *torch.autograd.grad(y.sin().sum(), [x, *model.parameters()])


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("form", ["first", "last", "weights last", "unbatched", "sliced"])
@pytest.mark.parametrize(("kind", "settings"), CASES)
def test_values_gradients_and_memory_format(kind, settings, form):
    model, axes = getattr(nn, kind)(4, 8, **settings), int(kind[-2])
    x = torch.randn(2, 4, *(10, 9, 11)[:axes])
    last = {1: torch.contiguous_format, 2: torch.channels_last, 3: torch.channels_last_3d}[axes]
    x = {"last": x.contiguous(memory_format=last), "unbatched": x[0], "sliced": x[..., ::2]}.get(form, x)
    ours, theirs = with_twin(model.to(memory_format=last) if form == "weights last" else model)
    for got, wanted in zip(gradients(ours, x), gradients(theirs, x), strict=True):
        close(got, wanted)
    with torch.inference_mode():
        close(ours(x), theirs(x))
        assert ours(x).stride() == theirs(x).stride()


@pytest.mark.parametrize("kind", ["Conv2d", "ConvTranspose2d"])
@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[0].permute(2, 0, 1),
        lambda x: x[0].permute(2, 0, 1)[None],
        lambda x: x.permute(0, 3, 2, 1),
        lambda x: x.permute(1, 3, 0, 2),
        lambda x: x[0].permute(2, 0, 1).expand(2, -1, -1, -1),
        lambda x: x.permute(0, 3, 1, 2)[:1, :, 1::2, 2:],
    ],
    ids=["image", "image as a batch", "transposed", "batch inside", "repeated", "cropped"],
)
def test_memory_format_for_views_of_interleaved_images(kind, view):
    ours, theirs = with_twin(getattr(nn, kind)(3, 4, 3))
    x = view(torch.randn(5, 9, 8, 3))
    close(ours(x), theirs(x))
    assert ours(x).stride() == theirs(x).stride()


def test_both_directions_run_on_pdkit():
    found = operators_in(gradients, convert(small_model()), torch.randn(1, 3, 8, 8))
    assert found == {"pdkit::convolution", "pdkit::weight_gradient"}


def test_second_derivatives():
    ours, theirs = with_twin(small_model().double())
    x, results = torch.randn(2, 3, 8, 7, dtype=torch.float64, requires_grad=True), []
    for model in (ours, theirs):
        inputs = [x, *model.parameters()]
        first = torch.autograd.grad(model(x).sin().sum(), inputs, create_graph=True)
        results.append(torch.autograd.grad(sum(each.square().sum() for each in first), inputs))
    for got, wanted in zip(*results, strict=True):
        close(got, wanted, 1e-12)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float16", 1e-2), ("bfloat16", 5e-2)])
@pytest.mark.parametrize("training", [False, True])
def test_other_types(dtype, tolerance, training):
    ours, theirs = with_twin(small_model().to(getattr(torch, dtype)).train(training))
    x = torch.randn(2, 3, 8, 8).to(getattr(torch, dtype))
    for got, wanted in zip(gradients(ours, x), gradients(theirs, x), strict=True):
        close(got, wanted, tolerance)


def test_output_size_and_empty_batch():
    ours, theirs = with_twin(nn.ConvTranspose2d(3, 2, 3, stride=3))
    x = torch.randn(1, 3, 4, 4)
    close(ours(x, output_size=(13, 14)), theirs(x, output_size=(13, 14)))
    for got, wanted in zip(gradients(ours, x[:0]), gradients(theirs, x[:0]), strict=True):
        assert torch.equal(got, wanted)


def optimiser_step(model):
    for parameter in model.parameters():
        parameter.grad = torch.ones_like(parameter)
    torch.optim.Adam(model.parameters(), lr=0.1, fused=True).step()


EDITS = {
    "optimiser": optimiser_step,
    "load": lambda model: model.load_state_dict(small_model().state_dict()),
    "assign": lambda model: model.load_state_dict(small_model().state_dict(), assign=True),
    "data": lambda model: model[0].weight.data[-1, -1, -1, -1].add_(1),
    "new data": lambda model: setattr(model[2].weight, "data", torch.randn(8, 2, 2, 2)),
    "transposed data": lambda model: setattr(model[0].weight, "data", model[0].weight.data.transpose(2, 3)),
    "numpy": lambda model: model[2].bias.detach().numpy().fill(3),
    "no bias": lambda model: setattr(model[0], "bias", None),
    "swap": lambda model: torch.utils.swap_tensors(model[2].weight, nn.Parameter(torch.randn(8, 2, 2, 2))),
    "dilation": lambda model: setattr(model[0], "dilation", (2, 2)) or setattr(model[0], "padding", (2, 2)),
}


@pytest.mark.parametrize("edit", EDITS)
def test_weights_are_never_stale(edit):
    ours, theirs = with_twin(small_model().eval())
    x = torch.randn(1, 3, 8, 8)
    with torch.no_grad():
        before = ours(x)
        for model in (ours, theirs):
            torch.manual_seed(1)
            EDITS[edit](model)
        close(ours(x), theirs(x))
        assert not torch.allclose(ours(x), before, atol=1e-3)


@pytest.mark.parametrize("kernel", [1, 3], ids=["read in place", "gathered"])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_layers_that_keep_no_weights(kernel, dtype):
    dtype = getattr(torch, dtype)
    ours, theirs = with_twin(nn.Conv2d(180, 170, kernel, dtype=dtype).eval())
    x = torch.randn(1, 180, 7, 7, dtype=dtype)
    with torch.no_grad():
        for _ in range(3):
            close(ours(x), theirs(x), 1e-4 if dtype == torch.float32 else 1e-2)
            for model in (ours, theirs):
                model.weight.data[-1, -1] += 1
                model.bias.data[0] -= 1
    [layer] = inference._layers[ours.weight.untyped_storage()].values()
    assert layer._packed is None


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("form", ["first", "last", "weights last", "unbatched", "sliced", "repeated"])
@pytest.mark.parametrize(
    ("sizes", "settings"),
    [
        ((9,), {"kernel_size": 4, "padding": "same", "dilation": 3}),
        ((3,), {"kernel_size": 3, "bias": False}),
        ((7, 9), {"kernel_size": (3, 2), "stride": (2, 3), "padding": (2, 1)}),
        ((1, 1), {"kernel_size": 3, "padding": 1}),
        ((3, 3), {"kernel_size": 3}),
        ((3, 2), {"kernel_size": 1}),
        ((2, 3), {"kernel_size": 1, "padding": 1, "stride": 2}),
        ((4, 5), {"kernel_size": 3, "padding": 1, "padding_mode": "reflect"}),
        ((4, 5, 3), {"kernel_size": (3, 2, 1), "stride": 2, "padding": (1, 0, 2), "dilation": (1, 2, 1)}),
    ],
)
def test_windows_of_few_pixels_are_gathered(sizes, settings, form, monkeypatch):
    monkeypatch.setattr(products, "MANY_BYTES", 0)
    model, x = getattr(nn, f"Conv{len(sizes)}d")(5, 7, **settings), torch.randn(2, 5, *sizes)

    def last(tensor):
        return tensor.movedim(1, -1).contiguous().movedim(-1, 1)

    if form == "weights last":
        model.weight.data = last(model.weight.data)
    sliced, repeated = x.repeat_interleave(2, -1)[..., ::2], x[:1].expand_as(x)
    x = {"last": last(x), "unbatched": x[0], "sliced": sliced, "repeated": repeated}.get(form, x)
    ours, theirs = with_twin(model.eval())
    with torch.no_grad():
        for _ in range(2):
            got, wanted = ours(x), theirs(x)
            close(got, wanted)
            assert got.is_contiguous() == wanted.is_contiguous() or len(sizes) == 1
            for each in (ours, theirs):
                each.weight.data[-1, -1] += 1
    [layer] = inference._layers[ours.weight.untyped_storage()].values()
    assert layer._packed is None


def test_a_registered_convolution_gets_pointwise_layers_too():
    class Sevens(pdkit.ConvolutionForward):
        def execute(self, ctx):
            ctx["dst"][...] = 7

    (ours, theirs), x = with_twin(nn.Conv2d(3, 4, 1)), torch.randn(1, 3, 8, 8)
    with torch.no_grad():
        close(ours(x), theirs(x))
        with registered(Sevens):
            assert ours(x).unique().tolist() == [7]
        close(ours(x), theirs(x))


def test_inference_shows_in_profiles_and_dispatch_modes():
    from torch.fx.experimental.proxy_tensor import make_fx

    (ours, theirs), x = with_twin(small_model()), torch.randn(1, 3, 8, 8)
    with torch.no_grad():
        assert operators_in(ours, x) == {"pdkit::convolution"}
        close(make_fx(ours)(x)(-x), theirs(-x))
        close(ours(torch._neg_view(x)), theirs(-x))


def test_packed_weights_are_reused_and_go_with_the_model():
    gc.collect()
    model, x, before = convert(nn.Conv1d(2, 2, 2).eval()), torch.randn(2, 5), len(inference._layers)
    model(x)
    [layer] = inference._layers[model.weight.untyped_storage()].values()
    packed = layer._packed
    model(x), model(x[:, 1:])
    assert layer._packed is packed is not None
    del model
    gc.collect()
    assert len(inference._layers) == before


def test_parameters_state_and_hooks_stay():
    model, calls = small_model(), []
    model[0].register_forward_hook(lambda *_: calls.append(1))
    parameters, keys = list(model.parameters()), list(model.state_dict())
    assert convert(convert(model)) is model
    assert all(now is then for now, then in zip(model.parameters(), parameters, strict=True))
    assert list(model.state_dict()) == keys
    assert isinstance(model[0], nn.Conv2d)
    model(torch.randn(1, 3, 4, 4))
    assert calls == [1]


def test_copies_and_pickles_are_independent_and_still_converted():
    model, x, file = convert(small_model().eval()), torch.randn(1, 3, 8, 8), io.BytesIO()
    wanted = model(x)
    torch.save(model, file)
    copies = copy.deepcopy(model), torch.load(io.BytesIO(file.getvalue()), weights_only=False)
    model[0].weight.data.zero_()
    for other in copies:
        assert torch.equal(other(x), wanted)
        assert operators_in(other, x) == {"pdkit::convolution"}


@pytest.mark.parametrize("converted_first", [False, True])
def test_parametrisations(converted_first):
    ours, theirs = with_twin(small_model()) if converted_first else (None, small_model())
    for model in filter(None, (ours, theirs)):
        for index in (0, 2):
            nn.utils.parametrizations.weight_norm(model[index])
    ours, x = ours or convert(copy.deepcopy(theirs)), torch.randn(1, 3, 8, 8)
    assert operators_in(theirs, x) == {"aten::convolution"}
    assert operators_in(ours, x) == {"pdkit::convolution"}
    for got, wanted in zip(gradients(ours, x), gradients(theirs, x), strict=True):
        close(got, wanted)
    nn.utils.parametrize.remove_parametrizations(ours[0], "weight")
    close(ours(x), theirs(x))
    assert operators_in(ours, x) == {"pdkit::convolution"}


def test_subclasses_are_left_alone():
    class Causal(nn.Conv1d):
        def forward(self, x):
            return super().forward(nn.functional.pad(x, (2, 0)))

    with pytest.warns(UserWarning, match=r"0 \(Causal\), 1 \(LazyConv1d\)"):
        model = convert(nn.Sequential(Causal(1, 1, 3), nn.LazyConv1d(1, 1), nn.Conv1d(1, 1, 1)))
    assert type(model[0]) is Causal
    assert operators_in(model, torch.randn(1, 5)) == {"aten::convolution", "pdkit::convolution"}


def with_tangent(model, x):
    with torch.autograd.forward_ad.dual_level():
        return torch.autograd.forward_ad.unpack_dual(model(torch.autograd.forward_ad.make_dual(x, x))).tangent


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "use",
    [
        lambda model, x: torch.autocast("cpu")(model)(x),
        lambda model, x: torch.func.vmap(torch.func.grad(lambda x: model(x).sum()))(x),
        lambda model, x: torch.func.jvp(model, (x,), (x,))[1],
        with_tangent,
        lambda model, x: torch.jit.trace(model, x)(x),
        lambda model, x: torch.fx.symbolic_trace(model[:2])(x),
        lambda model, x: torch.export.export(model, (x,)).module()(x),
        lambda model, x: torch.tensor(model.to("meta")(x.to("meta")).shape),
    ],
    ids=["autocast", "vmap", "jvp", "dual", "trace", "fx", "export", "meta"],
)
def test_what_pdkit_does_not_run_goes_to_pytorch(use):
    x = torch.randn(2, 3, 8, 8)
    assert torch.equal(*(use(model, x) for model in with_twin(small_model())))


@pytest.mark.parametrize("kind", [nn.Conv2d, nn.ConvTranspose2d])
def test_a_converted_class_makes_working_modules(kind):
    plain, x = kind(3, 4, 3), torch.randn(1, 3, 8, 8)
    module = type(convert(kind(3, 4, 3)))(3, 4, 3)
    module.load_state_dict(plain.state_dict())
    torch.testing.assert_close(module(x), plain(x))


@pytest.mark.parametrize("transposed", [False, True])
def test_operator_registration(transposed):
    x, w, bias = (torch.randn(shape, requires_grad=True) for shape in [(2, 4, 7, 6), (4, 4, 3, 2), (4,)])
    settings = [2, 1], [1, 0, 0, 1], [1, 1], 1, "auto"
    torch.library.opcheck(operators.convolution, (x, w, bias, transposed, True, *settings))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compile(backend):
    ours, theirs = with_twin(small_model())
    compiled = torch.compile(ours, backend=backend, fullgraph=True, dynamic=True)
    for size in (8, 11):
        x = torch.randn(2, 3, size, size + 1)
        for got, wanted in zip(gradients(compiled, x), gradients(theirs, x), strict=True):
            close(got, wanted)
    assert operators_in(gradients, compiled, x) == {"pdkit::convolution", "pdkit::weight_gradient"}
    with torch.no_grad():
        for _ in range(2):
            close(compiled(x), theirs(x))
            for model in (ours, theirs):
                model[0].weight.data.neg_()


def test_bad_input():
    with pytest.raises(pdkit.InvalidArgument, match="not OrderedDict"):
        convert(small_model().state_dict())
    with pytest.raises(pdkit.InvalidArgument, match="'auto' or 'direct'"):
        convert(small_model(), algorithm="fft")
    with pytest.raises(pdkit.InvalidArgument, match="has 5 channels"):
        convert(small_model())(torch.ones(1, 5, 8, 8))
    with pytest.raises(pdkit.InvalidArgument, match="has 5 channels"), torch.no_grad():
        convert(nn.Conv2d(3, 4, 1))(torch.ones(1, 5, 8, 8))
    with pytest.raises(pdkit.InvalidArgument, match="does not fit"):
        convert(nn.Conv1d(1, 1, 5))(torch.ones(1, 2))


def test_direct_is_exact_on_small_integers():
    model = nn.Conv2d(64, 64, 3, bias=False).eval()
    model.weight.data.random_(-3, 4)
    x = torch.randint(-3, 4, (1, 64, 34, 34)).float()
    assert torch.equal(convert(copy.deepcopy(model), algorithm="direct")(x).double(), model.double()(x.double()))


def test_the_example(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["torch_unet.py", "--size", "32", "--repeats", "1"])
    runpy.run_path(Path(__file__).parents[3] / "examples" / "torch_unet.py", run_name="__main__")
    assert capsys.readouterr().out.count("times as fast") == 2


@pytest.mark.parametrize(("kind", "value"), [("Conv2d", 2), ("Conv2d", (2,)), ("ConvTranspose2d", (2,))])
def test_one_number_stands_for_every_axis(kind, value):
    module = getattr(nn, kind)(3, 4, 3)
    module.stride = module.padding = module.dilation = value
    module.output_padding = (1,)
    x = torch.randn(2, 3, 7, 8)
    for got, wanted in zip(*(gradients(each, x) for each in with_twin(module)), strict=True):
        close(got, wanted)
