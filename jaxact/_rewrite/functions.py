"""Tell which non-linear functions are layers.

Each function of the catalogue is one, unless it is a part of a softmax or of a norm.
Any other formula is one if it acts on a layer's units.
"""

from collections.abc import Iterator
from typing import NamedTuple

from jaxact._jaxpr.elementwise import CASTS, COPIES, ELEMENTWISE
from jaxact._jaxpr.flat import Flat, Op, Path, Value
from jaxact._rewrite import operations as ops
from jaxact._rewrite.axes import is_units
from jaxact._rewrite.formula import Formula
from jaxact._rewrite.matching import Match
from jaxact._rewrite.regions import Regions

FORMULA = "formula"  # The name of an activation that is not in the catalogue.
_SUMS = {"reduce_sum", "scatter-add"}
_MAXIMA = {"reduce_max", "scatter-max"}
# These bring a row's statistic back to the row's entries.
_CARRIERS = {*ops.VIEWS, *ops.ACROSS_DEVICES, "gather", "pmax"}
_NORMALIZERS = {"rsqrt", "sqrt", "log"}
_BOUNDS = "relu", "threshold", "hard_tanh"  # What a `maximum` or a `clip` is named.


class Found(NamedTuple):
    """A non-linear function. A jaxact activation has a marker, and so no formula."""

    name: str
    x: Value
    last: Op
    path: Path  # of the operation that tells its place and its author
    formula: Formula | None = None
    match: Match | None = None

    @property
    def y(self) -> Value:
        return self.last.outputs[0]

    @property
    def is_gated(self) -> bool:
        """Whether it is one of jaxact's gated units."""
        return self.formula is None and self.last.eqn.params["is_gated"]

    @property
    def is_plain(self) -> bool:
        """Whether it is a single operation of JAX, such as tanh."""
        kinds = [op.kind for op in self.formula.ops] if self.formula else []
        is_single = len(kinds) == 1 and kinds[0] in ELEMENTWISE
        return self.match is not None and is_single


def functions(flat: Flat, regions: Regions) -> Iterator[Found]:
    """Every non-linear function of one array."""
    for formula, match, core in regions.found:
        name = match.name if match else FORMULA
        yield Found(name, formula.x, formula.ops[-1], core.ops[-1].path, formula, match)
    for op in flat.ops:
        if op.kind == ops.MARKER:
            yield Found(op.eqn.params["name"], op.inputs[1], op, op.path)


def excuse(found: Found, regions: Regions) -> str | None:
    """What a function is, if it is no layer."""
    x = regions.origins[found.x]
    own = found.formula.ops if found.formula else []
    if found.name == "exponential" and _is_in_softmax(found, regions):
        return "softmax"
    is_normalizer = any(op.kind in _NORMALIZERS for op in own)
    may_be_guard = found.name in (FORMULA, *_BOUNDS)
    if x.pooled and may_be_guard and (is_normalizer or _normalizes(found.y, regions)):
        return "norm"
    if found.formula is None or found.match is not None:
        return None
    if regions.sums_squares(own):
        return "sum of squares"
    has_units = any(axis and (is_units(axis) or axis.read_as) for axis in x.axes)
    # A model without weights is one layer, whose units lie on the last axis.
    is_the_model = not regions.origins.weights and x.is_data and not x.pooled
    return None if has_units or is_the_model else "formula outside the layers"


def _is_in_softmax(exp: Found, regions: Regions) -> bool:
    """Whether a maximum was taken from its input, or its sum is divided by."""
    shift = regions.makers.get(exp.x)
    if shift and shift.kind == "sub" and _is_maximum(shift.inputs[1], regions):
        return True
    sums = (op for op in regions.after_linear(exp.y) if op and op.kind in _SUMS)
    return any(_normalizes(op.outputs[0], regions) for op in sums)


def _is_maximum(value: Value, regions: Regions) -> bool:
    if (op := regions.makers.get(value)) is None:
        return False
    passes_on = op.kind in {*_CARRIERS, *COPIES, *CASTS, "max", "select_n"}
    return op.kind in _MAXIMA or (
        passes_on and any(_is_maximum(v, regions) for v in op.inputs)
    )


def _normalizes(statistic: Value, regions: Regions) -> bool:
    """Whether it goes on to a divisor, a root or a logarithm before it is spread."""
    waiting, seen = [statistic], {statistic}
    while waiting:
        value = waiting.pop()
        for op in filter(None, regions.users[value]):
            if op.kind in _NORMALIZERS or (op.kind == "div" and op.inputs[1] is value):
                return True
            is_main = ops.is_elementwise(op) and value in regions.origins.mains(op)
            if (is_main or op.kind in _CARRIERS) and op.outputs[0] not in seen:
                seen.add(op.outputs[0])
                waiting.append(op.outputs[0])
    return False


def gate_of(found: Found, regions: Regions) -> Op | None:
    """The multiplication by a second projection, as in silu(x @ v) * (x @ w)."""
    user, *others = regions.users[found.y] or [None]
    if others or user is None or user.kind != "mul":
        return None
    if found.is_gated:
        return None
    factors = set(regions.origins.mains(user))
    if found.y not in factors or not (ups := factors - {found.y, found.x}):
        return None
    projections = (regions.origins[value].projected for value in (found.x, *ups))
    return user if all(projections) else None
