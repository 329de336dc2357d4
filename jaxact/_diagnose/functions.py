"""Tell a layer's activation from the parts of norms, softmaxes and losses."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from jaxact._core.configured import Configured
from jaxact._diagnose import operations as ops
from jaxact._diagnose.axes import is_units
from jaxact._diagnose.fates import Fate, Fates
from jaxact._diagnose.formula import Formula
from jaxact._diagnose.regions import Regions
from jaxact._jaxpr.flat import Flat, Op, Path, Value

FORMULA = "formula"  # The name of an activation that is not in the catalogue.
GATED = {"silu": "swiglu", "gelu": "geglu", "relu": "reglu", "sigmoid": "glu"}
_STATISTIC = "norm or other statistic"


class Found(NamedTuple):
    """A non-linear function. A jaxact activation has a marker, and so no formula."""

    name: str
    x: Value
    last: Op
    path: Path  # of the operation that tells its place and its author
    formula: Formula | None = None
    match: Configured | None = None

    @property
    def y(self) -> Value:
        return self.last.outputs[0]

    @property
    def is_plain(self) -> bool:
        """Whether it is a single operation of JAX, such as tanh."""
        kinds = [op.kind for op in self.formula.ops] if self.formula else []
        kinds = [k for k in kinds if k not in (*ops.COPIES, "convert_element_type")]
        return (
            self.match is not None and len(kinds) == 1 and kinds[0] in ops.ELEMENTWISE
        )


def functions(flat: Flat, regions: Regions) -> Iterator[Found]:
    """Every non-linear function of one array."""
    for formula, match, core in regions.found:
        name = match.__name__ if match else FORMULA
        yield Found(name, formula.x, formula.ops[-1], core.ops[-1].path, formula, match)
    for op in flat.ops:
        if op.kind == ops.MARKER:
            yield Found(op.eqn.params["name"], op.inputs[1], op, op.path)


def excuse(found: Found, regions: Regions, fates: Fates) -> str | None:
    """What a function is a part of, if it is no layer. In doubt, it is one."""
    x, fate = regions.origins[found.x], fates[found.y]
    unnamed = found.formula is not None and found.match is None
    if unnamed and not fate:
        return "unused formula"
    if unnamed and _encodes_position(found.x, regions):
        return "position encoding"
    if found.name == "exponential" and Fate.SUMMED | Fate.SCALES in fate:
        return "softmax"
    if Fate.FEEDS in fate:
        return None
    if x.pooled and (unnamed or Fate.SCALES in fate):
        return _STATISTIC
    if Fate.WHOLE in fate:
        # A returned hinge compares labels with one score for each example.
        is_hinge = x.compared and _is_margin(found, regions)
        return "loss" if is_hinge else None
    if Fate.SCALES in fate and not x.is_data:
        return "function of the weights"
    if Fate.SCALES in fate and unnamed:
        return _STATISTIC
    if Fate.RETURNED in fate and (unnamed or _scores(found, regions)):
        return "loss"
    return None


def _encodes_position(x: Value, regions: Regions) -> bool:
    """Whether it is an angle: of a sine and a cosine, or one that no layer made."""
    waves = {op.kind for op in regions.users[x] if op} & {"sin", "cos"}
    unlearned = not regions.origins[x].derived and x in regions.makers
    return len(waves) == 2 or (bool(waves) and unlearned)


def _scores(found: Found, regions: Regions) -> bool:
    """Whether a function that is only summed up judges the model's result."""
    x = regions.origins[found.x]
    if x.compared:
        return True
    if found.name in ("softplus", "log_sigmoid"):
        # A cross-entropy multiplies it, or minus it, by the labels.
        users = [*filter(None, regions.users[found.y])]
        users += [
            u
            for op in users
            if op.kind == "neg"
            for u in regions.users[op.outputs[0]]
            if u
        ]
        return any(
            op.kind == "mul" and regions.origins[op.outputs[0]].compared for op in users
        )
    return _is_margin(found, regions)


def _is_margin(found: Found, regions: Regions) -> bool:
    """Whether it is a hinge, which acts on one number for each example."""
    x = regions.origins[found.x]
    units = [n for n, axis in zip(found.x.shape, x.axes, strict=True) if is_units(axis)]
    is_margin = x.derived and math.prod(units) == 1 and bool(units or not x.projected)
    return found.name in ("relu", "squared_relu") and is_margin


def gate_of(found: Found, regions: Regions) -> Op | None:
    """The multiplication by a second projection, as in silu(x @ v) * (x @ w)."""
    user, *others = regions.users[found.y] or [None]
    if others or user is None or user.kind != "mul":
        return None
    factors = set(regions.origins.mains(user))
    if found.y not in factors or not (ups := factors - {found.y, found.x}):
        return None
    projections = (regions.origins[value].projected for value in (found.x, *ups))
    return user if all(projections) else None
