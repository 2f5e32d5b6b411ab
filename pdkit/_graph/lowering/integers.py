"""The scales and zero points of an 8-bit convolution or matrix product."""

from typing import NamedTuple

import numpy as np

from pdkit._arrays.dtypes import BYTES, FLOAT32, INT32, name_of
from pdkit._arrays.intake import Array
from pdkit._framework.constants import Values
from pdkit._framework.options import Options
from pdkit._graph.lowering import chains, elementwise
from pdkit._graph.lowering.calls import Primitive
from pdkit._graph.lowering.chains import Chain, Link
from pdkit._graph.recorder import Recorder
from pdkit._graph.rewrites.quantized import is_usable_scale
from pdkit.memory import Dims


class Quantization(NamedTuple):
    """The inputs of an integer node after its bias: their arrays, or their names."""

    x_zero: Array | None = None
    w_zero: Array | None = None
    x_scale: Array | None = None
    w_scale: Array | None = None
    y_scale: Array | None = None
    y_zero: Array | None = None


def _result_parameters(recorder: Recorder, link: Link) -> tuple[float, int] | None:
    """The scale and zero point of a link that quantises to 8 bits, if they can be the primitive's own."""
    if link.kind != "quantize" or name_of(chains.quantized_type(link)) not in BYTES:
        return None
    scale, zero = (chains.constant_number(recorder, link, position, 1) for position in range(2))
    return None if scale is None or zero is None or not is_usable_scale(link.arrays[0]) else (scale, zero)


def integer_layer(
    recorder: Recorder, primitive: Primitive, given: Quantization, shape: Dims
) -> tuple[Primitive, Chain] | None:
    """The primitive with its scales and zero points, and its post-ops. None if it cannot have these."""
    node = recorder.task.node
    x_zero, w_zero, x_scale, w_scale, y_scale, y_zero = map(node.input, range(3, 9))
    scales = {key: array for key, array in (("src", given.x_scale), ("weights", given.w_scale)) if array is not None}
    zeros = {key: array for key, array in (("src", given.x_zero), ("weights", given.w_zero)) if array is not None}
    if not all(map(recorder.is_constant, (w_zero, x_scale, w_scale))):
        return None
    if any(table["src"].size != 1 for table in (scales, zeros) if "src" in table):
        return None
    if not all(map(is_usable_scale, scales.values())) or any(a.ndim > 1 for a in (*scales.values(), *zeros.values())):
        return None
    if "weights" in zeros and not zeros["weights"].any():  # the kernels are quicker when they know that there is none
        del zeros["weights"]

    links = elementwise.links(recorder, node.after)
    if y_scale:
        links.insert(0, Link("quantize", {}, (y_scale, y_zero), (given.y_scale, given.y_zero)))
    dtype = FLOAT32 if scales else INT32
    result = _result_parameters(recorder, links[-1]) if links and scales else None
    chain = chains.fit(recorder, links[:-1], shape, dtype, is_estimate=bool(scales))
    if result is not None and not chain.rest and chain.dtype == FLOAT32:
        scales["dst"], zeros["dst"] = np.array(result[0], np.float32), np.array(result[1])
        chain = chain._replace(dtype=chains.quantized_type(links[-1]))
    else:
        chain = chains.fit(recorder, links, shape, dtype, is_estimate=bool(scales))

    values = None if recorder.is_constant(x_zero) else Values(scales, zeros)
    options = Options(scales=scales, zero_points=zeros)
    return primitive._replace(options=options, key="dst" in scales, values=values), chain
