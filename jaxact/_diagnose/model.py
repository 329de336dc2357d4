"""`diagnose`: run the measurements of `monitor` once, and make a report of them."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxact._diagnose import faults, masks, reading
from jaxact._diagnose.measure import UnitAxis, check_options
from jaxact._diagnose.monitor import edits
from jaxact._diagnose.plan import Plan
from jaxact._diagnose.report import Diagnosis
from jaxact._diagnose.rows import rows
from jaxact._diagnose.stats import DORMANT_THRESHOLD
from jaxact._jaxpr import programs
from jaxact._jaxpr.fingerprint import Key, fingerprint, structure
from jaxact._jaxpr.flat import Op
from jaxact._rewrite import state
from jaxact._rewrite.layers import Survey
from jaxact._rewrite.model import check_callable, trace
from jaxact._rewrite.operations import is_float
from jaxact._rewrite.rewriter import Rewriter
from jaxact._rewrite.slopes import custom_rules


def diagnose(
    model: Callable[..., Any],
    /,
    *args: Any,
    unit_axis: UnitAxis | None = None,
    dormant_threshold: float = DORMANT_THRESHOLD,
    example_mask: ArrayLike | None = None,
    **kwargs: Any,
) -> Diagnosis:
    """Run `model(*args, **kwargs)` once, and report on each activation in it.

    They may come from any library, or be written out by hand. The model is traced anew
    on each call, so the report reflects its current parameters. It is compiled only if
    the trace has changed. Its state stays as it is.

    Args:
        model: Any function that `jax.jit` can trace, an NNX, Equinox or Keras model or
            one of its methods, or a Linen module's `apply`.
        args: Its arguments. Arrays are traced, and all else is passed as it is.
        unit_axis: The axis or axes of the units in each activation's output. By
            default they are found for each layer, from its weights. Every other axis
            counts examples.
        dormant_threshold: A unit is dormant if its mean absolute output is at most
            this share of the layer's.
        example_mask: False for the examples or tokens to leave out, such as padding.
            It has the shape of the data's first axes, and the model does not get it.
        kwargs: The model's keyword arguments.

    >>> def model(x):
    ...     return jax.nn.relu(x - jnp.array([[0.0, 0.0, 0.0, 9.0]]))
    >>> (layer,) = jaxact.diagnose(model, jnp.ones((8, 4))).layers
    >>> layer.activation, layer.owner, layer.dead, layer.dead_units
    ('relu', 'jax', 0.25, array([3]))
    """
    check_callable("diagnose", model, "diagnose(model, params, x)")
    axis = -1 if unit_axis is None else unit_axis
    threshold = check_options("diagnose", axis, dormant_threshold)
    mask = masks.as_mask("diagnose", example_mask)
    shape = None if mask is None else mask.shape
    call = trace(model, args, kwargs, reading.read, shape, undoes_all=True)
    jaxpr = call.jaxpr
    operands = [*map(state.detached, call.operands)]
    with jax.disable_jit(False):
        rules = tuple(fingerprint(rule.jaxpr) for rule in custom_rules(jaxpr).values())
        key = structure(jaxpr), rules, call.known, unit_axis, shape
        plan, checks, run = _prepare(Key(key, programs.opened(jaxpr)))
        results = run(operands, mask)
    if any(isinstance(v, jax.core.Tracer) for v in jax.tree.leaves(results)):
        raise TypeError(
            "diagnose returns numbers to read, so it cannot run under jit or another "
            "transformation. Use jaxact.monitor there."
        )
    if mask is not None and not np.any(mask):
        raise ValueError(
            "diagnose: `example_mask` leaves nothing to measure. It must be true for "
            "the real examples, and false for the padding."
        )
    notes, is_finite = jax.device_get(results)
    summaries = {path: note[0] for path, note in notes.items()}
    found = sorted(faults.faults(jaxpr, checks, notes))
    if not is_finite and mask is None:  # Padding may hold anything.
        found.append(faults.IN_THE_RESULT)
    return Diagnosis(
        tuple(rows(jaxpr, plan, summaries, threshold, mask is not None)),
        plan.survey.left_out(jaxpr),
        tuple(row.key for row in plan.survey.rows),
        tuple(found),
    )


@functools.lru_cache(maxsize=32)
def _prepare(key: Any) -> tuple[Plan, dict[Op, faults.Check], Any]:
    """The plan, the checks, and the program that runs both."""
    *_, known, unit_axis, shape = key.value
    survey = Survey(key.alive, known)
    plan, checks = Plan(survey, unit_axis, shape), faults.checks(survey)
    both = faults.with_checks(edits(plan, counts_lost=True), checks)

    def measured(operands: list[Any], mask: Any) -> Any:
        rewriter = Rewriter(survey.flat, both, plan.cuts, keeps_rules=False)
        outputs, notes = rewriter.run(operands, mask)
        floats = (
            y for y, v in zip(outputs, survey.flat.outputs, strict=True) if is_float(v)
        )
        return notes, jnp.all(jnp.array([jnp.isfinite(y).all() for y in floats]))

    return plan, checks, jax.jit(measured)
