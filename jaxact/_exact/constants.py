"""Refuse a constant that the program computes, if its rounding changes it altogether.

Over the reals, floor(1 / 0.1) is 9, because the float 0.1 is a little over a tenth. In
float64 it is 10, for every input. No statement about either formula would be of use.
"""

import sys

from flint import arb

from jaxact._exact.box import Box
from jaxact._exact.functions import precision
from jaxact._exact.nodes import Node, NoRule, above, in_order

_BITS = 48  # A few less than float64 has, so that an enclosure holds its rounding too.
_LEAST, _GREATEST = arb(sys.float_info.min), arb(sys.float_info.max)


def require_sound_constants(root: Node) -> None:
    box = Box({})
    with precision(_BITS):
        for n in in_order([root]):
            if n.op == "above" and not any(side.varies for side in n.args[:2]):
                box.or_everything(above(n.args[0], n.args[1], 1, 0))
            if n.args and not n.varies and _leaves_float64(*box.or_everything(n)):
                raise NoRule("a computed constant that overflows or underflows")
    if box.seams:
        raise NoRule("a test or a floor of a constant that only its rounding decides")


def _leaves_float64(low: arb, high: arb) -> bool:
    if low <= 0 <= high:
        return False
    least, greatest = sorted((abs(low), abs(high)))
    return bool(least > _GREATEST or greatest < _LEAST)
