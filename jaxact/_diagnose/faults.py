"""Find where a NaN or an infinity arises, in any non-linear function, layer or not."""

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxact._jaxpr import calls, places
from jaxact._jaxpr.elementwise import CURVES
from jaxact._jaxpr.flat import Op, Path, Value, Values, follow
from jaxact._jaxpr.programs import Jaxpr
from jaxact._rewrite import operations as ops
from jaxact._rewrite.layers import Survey
from jaxact._rewrite.rewriter import Edit, Frame

_ROOT = (
    "Keep the argument of a root or a power away from 0, as in sqrt(s + 1e-12). A "
    "`where` around the result does not mend the gradient."
)
_LOGARITHM = (
    "Keep the argument of the logarithm above 0, or use a form that never rounds it to "
    "0, such as log_sigmoid, log_softmax or softplus."
)
_CURES = {
    **dict.fromkeys(("log", "log1p", "log2"), _LOGARITHM),
    **dict.fromkeys(("sqrt", "rsqrt", "cbrt", "pow"), _ROOT),
    "div": "Add a small constant to the divisor.",
}
_OVERFLOW = "Keep its input smaller and inside its domain, or use a wider dtype."


class Fault(NamedTuple):
    """Where finite numbers went in, and a value or a slope came out that is not."""

    path: Path
    is_value: bool
    message: str
    cure: str


IN_THE_RESULT = Fault(
    (),
    True,
    "The model's result holds NaN or infinity.",
    "Unless a mask puts it there, check the data and the parameters.",
)


class Check(NamedTuple):
    """Some operations, what they read, and what to look at.

    Attributes:
        slopes: The operands in which to check the slope. A layer's is measured anyway.
        path: That of the operation whose line to name.
    """

    name: str
    ops: Sequence[Op]
    operands: Sequence[Value]
    slopes: Sequence[Value]
    path: Path


def checks(survey: Survey) -> dict[Op, Check]:
    """By the operation after which each runs."""
    found: dict[Op, Check] = {}
    functions = [(v.found, v.nests, True) for v in survey.layers]
    functions += [(part, nests, False) for part, nests in survey.parts]
    for function, nests, is_layer in functions:
        formula = function.formula
        own = formula.ops if formula else [function.last]
        operands = formula.operands if formula else function.last.inputs[1:3]
        slopes = [function.x] if formula and not is_layer else []
        curves = [op.kind for op in own if op.kind in CURVES]
        name = function.name if function.match or not curves else curves[-1]
        if formula and any(rule.jaxpr is None for rule in formula.rules.values()):
            slopes = []
        if _is_reached(survey, function.x, nests):
            found[function.last] = Check(name, own, operands, slopes, function.path)
    covered = {op for check in found.values() for op in check.ops}
    for op, nests in survey.combining:
        may_fail = op.kind in (*CURVES, "div")
        if may_fail and op not in covered and _is_reached(survey, op.outputs[0], nests):
            is_division = op.kind == "div"  # Its slope fails where its value does.
            slopes = [] if is_division else [*filter(ops.is_float, op.inputs)]
            name = "division" if is_division else op.kind
            found[op] = Check(name, [op], op.inputs, slopes, op.path)
    return found


def _is_reached(survey: Survey, value: Value, nests: Sequence[Op]) -> bool:
    """A custom derivative may guard what it holds, and vmap runs idle branches too."""
    is_guarded = any(calls.has_rule(op.eqn) for op in nests)
    return not is_guarded and not survey.origins[value].guards


def with_checks(edits: dict[Op, Edit], found: dict[Op, Check]) -> dict[Op, Edit]:
    """Edits that note a pair: their own note and a check's flags, or None for each."""

    def both(edit: Edit | None, check: Check | None) -> Edit:
        needs = [*edit.needs] if edit else []
        if check:
            needs += [*check.operands, *check.ops[-1].outputs, *_outside(check)]

        def run(frame: Frame) -> Any:
            return edit and edit.run(frame), check and _flags(check, frame.values)

        def fold(a: Any, b: Any) -> Any:
            own = edit and edit.fold and edit.fold(a[0], b[0])
            return own, check and a[1] | b[1]

        return Edit(needs, run, fold=fold)

    return {op: both(edits.get(op), found.get(op)) for op in (*edits, *found)}


def _outside(check: Check) -> list[Value]:
    """For each parameter of a jaxact activation, where it has left its domain."""
    last = check.ops[-1]
    count = len(last.eqn.params["domains"]) if last.kind == ops.MARKER else 0
    return last.inputs[len(last.inputs) - count :]


def _flags(check: Check, values: Values) -> Array:
    """Whether a value has failed, whether a slope has, and then `_outside`."""
    y = jnp.asarray(values[check.ops[-1].outputs[0]])
    arrays = [jnp.asarray(values[v]) for v in check.operands if ops.is_float(v)]
    # Entry by entry where the layouts agree, so that one NaN hides no other.
    is_aligned = all(op.kind != "transpose" for op in check.ops)
    finite = (
        jnp.isfinite(v) if is_aligned and v.shape == y.shape else jnp.isfinite(v).all()
        for v in arrays
        if v.ndim  # A constant may well be infinite, as a bound is.
        or not y.ndim
    )
    is_clean = functools.reduce(operator.and_, finite, jnp.array(True))

    def function(*varied: Array) -> Any:
        known = Values({v: values[v] for v in check.operands})
        known.update(zip(check.slopes, varied, strict=True))
        for op in check.ops:
            known.run(op)
        return known[check.ops[-1].outputs[0]]

    has_bad_slope = jnp.array(False)
    if check.slopes:
        pull_back = jax.vjp(function, *(values[v] for v in check.slopes))[1]
        for slope in pull_back(jnp.ones_like(y)):
            has_bad_slope |= ~jnp.isfinite(slope).all()
        has_bad_slope &= is_clean.all()
    outside = (jnp.any(values[v]) for v in _outside(check))
    return jnp.stack([(is_clean & ~jnp.isfinite(y)).any(), has_bad_slope, *outside])


def faults(jaxpr: Jaxpr, found: dict[Op, Check], notes: Any) -> Iterator[Fault]:
    """Those that the notes of `with_checks` show."""
    for op, check in found.items():
        flags = np.asarray(notes[op.path][1])
        value, slope, *outside = flags.reshape(-1, flags.shape[-1]).max(0).tolist()
        if not (value or slope):
            continue
        subject = f"The {check.name}{places.at([*follow(jaxpr, check.path)])}"
        kinds = (step.kind for step in reversed(check.ops) if step.kind in _CURES)
        cure = _CURES.get(next(kinds, ""), _OVERFLOW)
        if value and any(outside):
            name, domain = op.eqn.params["domains"][outside.index(True)]
            message = f"{subject} gives NaN, because its `{name}` must be {domain}."
            cure = f"Keep `{name}` there as it trains, by clipping or through softplus."
        elif value:
            message = f"{subject} turns finite numbers into NaN or infinity."
        else:
            message = f"{subject} has a slope that is NaN or infinite."
        yield Fault(op.path, value, message, cure)
