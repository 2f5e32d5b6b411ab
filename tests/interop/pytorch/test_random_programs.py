"""Seeded programs of layers, views, writes and other operators, and seeded resizings, against eager mode."""

import random

import pytest

from tests.interop.pytorch.compiling import Compiled, fresh_inference, torch  # noqa: F401

pytestmark = pytest.mark.peers
F = torch.nn.functional

# Each takes one or two earlier values, and keeps the shape (2, 4, 4, 4).
STATEMENTS = [
    *["new = layer({a})"] * 4,
    "new = {a} @ {b} / 4",
    "new = {a} * {b}.tanh()",
    "new = torch.cat([{a}[:, :1], {b}[:, 1:]], 1)",
    "new = {a}.clone()",
    "new = {a}.cumsum(2)",
    "new = {a}.transpose(1, 3)",
    "new = {a}.contiguous()",
    "new = {a}.flatten(2).reshape(2, 4, 4, 4)",
    "new = {a}.to(torch.float32).detach()",
    "new = F.dropout({a}, 0.5, False)",
    "new = F.leaky_relu({a}, 0.5, True)",
    "new = {a}; new += {b}.sin()",
    "new = {a}.mul_(-0.5)",
    "new = {a}.chunk(2, 1)[1].add_(1).repeat(1, 2, 1, 1)",
    "new = {a}; new[0] = {b}[1].cos()",
]


def source_of_program(seed):
    rng, names, lines = random.Random(seed), ["x"], []
    for index in range(14):
        recent = names[-4:]
        statement = rng.choice(STATEMENTS).format(a=rng.choice(recent), b=rng.choice(names))
        names.append(f"v{index}")
        lines.append(statement.replace("new", names[-1]))
    lines.append(f"return {', '.join(rng.sample(names, 2))}, {names[-1]}")
    return "def program(x):\n    " + "\n    ".join(lines)


@pytest.mark.parametrize("seed", range(12))
def test_programs(seed):
    source, namespace = source_of_program(seed), {"torch": torch, "F": F, "layer": torch.nn.Conv2d(4, 4, 3, padding=1)}
    print(source)
    exec(source, namespace)
    Compiled(namespace["program"], fullgraph=True).check(torch.randn(2, 4, 4, 4))


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_resizing_picks_the_same_pixels(mode, dtype):
    positions = pytest.importorskip("pdkit.interop.torch.compiler.translations.windows").source_positions
    rng = random.Random(0)
    for _ in range(300):
        size, factor = rng.randint(4, 90), rng.choice([None, None, rng.randint(3, 60) / 10, 1 / 3])
        corners = rng.choice([False, True]) if mode == "bilinear" else None
        ramp = torch.arange(size, dtype=dtype).expand(1, 1, 200, size)
        target = {"scale_factor": (1, factor)} if factor else {"size": (200, rng.randint(1, 200))}
        wanted = F.interpolate(ramp, mode=mode, align_corners=corners, **target)[0, 0, 0]
        if len(wanted) != size:
            got = positions(size, len(wanted), factor, mode, bool(corners), wanted.numpy().dtype.type)
            assert got == pytest.approx(wanted.numpy(), rel=0, abs=2e-5), (size, target)
