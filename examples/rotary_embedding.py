"""A new kind of primitive, defined outside the library: the rotary position embedding of a transformer.

``src`` is (..., tokens, features). Each token's features i and i + features / 2 are turned as a point in the plane, by
an angle that grows with the token's position. Attention scores then depend only on how far apart two tokens are.
"""

import numpy as np

import pdkit
from pdkit import MemoryDesc


class RotaryEmbedding(pdkit.PrimitiveDescriptor):
    """The kind of primitive. It says what a problem is, and leaves the running to its subclasses."""

    def describe(self, *, src, dst=None, first_position=0, base=10_000, attr=None):
        if src.ndim < 2 or src.shape[-1] % 2:
            raise pdkit.InvalidArgument(f"src {src.shape} must be (..., tokens, features), with even features")
        if dst is not None and dst.shape != src.shape:
            raise pdkit.InvalidArgument(f"dst {dst.shape} must have the shape of src {src.shape}")
        self.shape, self.first_position, self.base = src.shape, first_position, base
        super().describe(inputs={"src": src}, outputs={"dst": dst or src}, attr=attr)


@pdkit.register
class TabulatedRotation(RotaryEmbedding):
    """An implementation. It works out the angles once, and has pdkit do the post-ops and the store."""

    supports = frozenset({"post_ops", "scales", "zero_points"})
    dtypes = ("float32", "float16")

    def configure(self):
        tokens, features = self.shape[-2:]
        positions = self.first_position + np.arange(tokens)
        angles = np.outer(positions, float(self.base) ** (-np.arange(0, features, 2) / features))
        self.cosines, self.sines = np.float32(np.cos(angles)), np.float32(np.sin(angles))
        self.scratchpad.book("turned", self.shape, np.float32)

    def execute(self, ctx):
        turned = ctx.scratchpad["turned"]
        (x, y), (new_x, new_y) = np.split(ctx["src"], 2, -1), np.split(turned, 2, -1)
        np.subtract(x * self.cosines, y * self.sines, out=new_x)
        np.add(x * self.sines, y * self.cosines, out=new_y)
        ctx.finish(turned)


def rotate(x, first_position=0, post_ops=()):
    attr = pdkit.Attributes(post_ops=post_ops)
    return RotaryEmbedding.create(src=MemoryDesc.of(x), first_position=first_position, attr=attr)(src=x)


def main():
    queries, keys = np.random.default_rng(0).standard_normal((2, 8, 50, 64), np.float32)
    scaling = [pdkit.Eltwise("linear", 64**-0.5, 0)]
    early, late = (
        pdkit.matmul(rotate(queries, start, scaling), rotate(keys, start).swapaxes(1, 2)) for start in (0, 1000)
    )
    print(f"scores of up to {np.abs(early).max():.1f} change by {np.abs(late - early).max():.1e} 1000 tokens later")


if __name__ == "__main__":
    main()
