"""Any direction as *phases* that each look like a forward convolution, for the CPU's drivers and the GPU's alike."""

import math
from typing import NamedTuple


class Phase(NamedTuple):
    """One spatial axis of one phase.

    Output i goes to ``dst_origin + i * dst_step``. Its tap t reads the source at
    ``origin + i * stride + t * dilation``, and the weights at ``first_tap + t * tap_step``.
    """

    outputs: int
    stride: int = 1
    taps: int = 1
    origin: int = 0
    dilation: int = 1
    first_tap: int = 0
    tap_step: int = 1
    dst_origin: int = 0
    dst_step: int = 1

    @property
    def last_position(self) -> int:
        return self.origin + (self.outputs - 1) * self.stride + (self.taps - 1) * self.dilation

    @property
    def period(self) -> int:
        """In a dense phase, the taps after which one output reads what the next one reads."""
        return self.stride // self.dilation if self.taps > 1 else 1


def dense_phases(phases: list[Phase]) -> list[Phase]:
    """The same outputs, in phases whose dilation divides their stride. Only there do neighbours share pixels."""
    dense = []
    for phase in phases:
        count = phase.dilation // math.gcd(phase.stride, phase.dilation) if phase.taps > 1 else 1
        for start in range(max(min(count, phase.outputs), 1)):
            part = phase._replace(
                outputs=len(range(start, phase.outputs, count)),
                stride=phase.stride * count,
                origin=phase.origin + start * phase.stride,
                dst_origin=phase.dst_origin + start * phase.dst_step,
                dst_step=phase.dst_step * count,
            )
            dense.append(part)
    return dense


def backward_phases(size: int, taps: int, stride: int, dilation: int, padding: int) -> list[Phase]:
    """The phases of backward data along an axis with ``size`` results: one for each place in the stride.

    Results a stride apart meet the same taps, so each such set is a dense convolution that multiplies no zeros.
    """
    common = math.gcd(stride, dilation)
    period = stride // common  # between the taps of one phase
    inverse, phases = pow(dilation // common, -1, period), []
    for start in range(max(min(stride, size), 1)):
        # Its taps are those for which tap * dilation leaves the same remainder, modulo the stride, as start + padding.
        is_reached = (start + padding) % common == 0
        own_taps = range((start + padding) // common * inverse % period, taps if is_reached else 0, period)
        last_tap = own_taps[-1] if own_taps else 0
        phase = Phase(
            outputs=len(range(start, size, stride)),
            taps=len(own_taps),
            origin=(start + padding - last_tap * dilation) // stride,
            dilation=dilation // common,
            first_tap=last_tap,
            tap_step=-period,
            dst_origin=start,
            dst_step=stride,
        )
        phases.append(phase)
    return phases
