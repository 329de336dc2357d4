"""Trace a model as it is now, and run the measuring version of that trace."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxact._core.activation import watcher
from jaxact._diagnose import masks, state
from jaxact._diagnose.hints import (
    DATA,
    UNKNOWN,
    default_hint,
    hint_of,
    positional_names,
)
from jaxact._diagnose.interpreter import evaluate
from jaxact._diagnose.measure import UnitAxis, check_options
from jaxact._diagnose.plan import Operand, make_plan, outline
from jaxact._diagnose.report import Diagnosis, Skipped
from jaxact._diagnose.rows import rows
from jaxact._diagnose.slopes import custom_slopes
from jaxact._diagnose.stats import DORMANT_THRESHOLD
from jaxact._diagnose.watch import watch
from jaxact._jaxpr import places, programs
from jaxact._jaxpr.fingerprint import Key, structure
from jaxact._jaxpr.flat import Values, follow
from jaxact._jaxpr.programs import Jaxpr
from jaxact._jaxpr.state import untraced
from jaxact._probe.run import settings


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
    if not callable(model):
        raise TypeError(
            f"diagnose: `model` must be callable, got a {type(model).__name__}. Pass "
            "the function first and then its arguments: diagnose(model, params, x)."
        )
    axis = -1 if unit_axis is None else unit_axis
    threshold = check_options("diagnose", axis, dormant_threshold)
    mask = masks.as_mask("diagnose", example_mask)
    shape = None if mask is None else mask.shape
    with jax.disable_jit(False):
        jaxpr, operands, known = _trace(model, args, kwargs, shape)
        key = structure(jaxpr), custom_slopes(jaxpr), known, unit_axis, shape
        plan, skipped, run = _prepare(Key(key, programs.opened(jaxpr)))
        results = run(operands, mask)
    if any(isinstance(v, jax.core.Tracer) for v in jax.tree.leaves(results)):
        raise TypeError(
            "diagnose returns numbers to read, so it cannot run under jit or another "
            "transformation. Call jaxact.activation_stats there."
        )
    if mask is not None and not np.any(mask):
        raise ValueError(
            "diagnose: `example_mask` leaves nothing to measure. It must be true for "
            "the real examples, and false for the padding."
        )
    return Diagnosis(
        tuple(rows(jaxpr, plan, jax.device_get(results), threshold, mask is not None)),
        tuple(Skipped(why, places.place([*follow(jaxpr, at)])) for why, at in skipped),
        outline(plan),
    )


def _is_array(leaf: Any) -> bool:
    is_numpy = isinstance(leaf, np.ndarray) and leaf.dtype.kind not in "OSUMm"
    return is_numpy or isinstance(leaf, jax.Array | jax.Ref)


def _as_tree(model: Any) -> Any:
    """Expose the module behind a method or a partial, so that it too is copied."""
    if type(model) is functools.partial:
        parts = _as_tree(model.func), model.args, model.keywords
        return jax.tree_util.Partial(
            lambda p, *a, **k: p[0](*p[1], *a, **p[2] | k), parts
        )
    if hasattr(model, "__func__") and hasattr(model, "__self__"):
        return jax.tree_util.Partial(model.__func__, model.__self__)
    return model


def _trace(
    model: Any, args: Any, kwargs: Any, mask: masks.Shape | None
) -> tuple[Jaxpr, list[Any], tuple[Operand, ...]]:
    """The jaxpr, and every array that it reads: closed over first, then passed."""
    pairs, tree = jax.tree.flatten_with_path((_as_tree(model), args, kwargs))
    leaves = [leaf for _, leaf in pairs]
    arrays = {n: leaf for n, leaf in enumerate(leaves) if _is_array(leaf)}

    def diagnosed_model(arrays: dict[int, Any]) -> list[Any]:
        # Modules are rebuilt around the tracers, so the model updates only a copy.
        f, args, kwargs = jax.tree.unflatten(
            tree, [arrays.get(*pair) for pair in enumerate(leaves)]
        )
        try:
            result = f(*args, **kwargs)
        except Exception as error:
            if type(error).__name__ == "TraceContextError":
                error.add_note(
                    "diagnose protects the state of modules that it is given. Pass the "
                    "module as an argument: diagnose(lambda m, x: ..., module, x)."
                )
            raise
        return [v for v in jax.tree.leaves(result) if isinstance(v, jax.Array)]

    with state.kept(*leaves), watcher(watch):
        jaxpr = programs.trace(diagnosed_model, arrays)
    operands = [*jaxpr.consts, *arrays.values()]
    known = _describe(model, [pairs[n] for n in arrays], mask)
    return (
        jaxpr,
        [jax.new_ref(v[...]) if isinstance(v, jax.Ref) else v for v in operands],
        (Operand(),) * len(jaxpr.consts) + known,
    )


def _describe(
    model: Any, arrays: list[tuple[Any, Any]], mask: masks.Shape | None
) -> tuple[Operand, ...]:
    """From each array's path in (model, args, kwargs), whether it is likely data."""
    alone = [path[0].idx > 0 and len(path) == 2 for path, _ in arrays]
    known, positional, default = [], positional_names(model), default_hint(model)
    for (path, array), given in zip(arrays, alone, strict=True):
        is_argument = path[0].idx > 0
        text = jax.tree_util.keystr(path[1 + is_argument :], simple=True, separator="/")
        # A method's module comes after the indices that `_as_tree` adds.
        parts = text.lstrip("0123456789/" * (not is_argument)).removesuffix("/value")
        fits = mask is not None and array.shape[: len(mask)] == mask
        takes_mask = fits and (given if any(alone) else is_argument)
        module = parts.rpartition("/")[0]
        module = "" if module.isdigit() else module
        hint = hint_of(reversed(text.split("/")))
        if is_argument:
            name = positional.get(path[1].idx, "") if path[0].idx == 1 else path[1].key
            hint = hint_of([name]) or hint or (UNKNOWN if given else default)
        elif hint == DATA:  # A module may well call a part of itself `features`.
            hint = UNKNOWN
        known.append(Operand(module, given, takes_mask, hint))
    return tuple(known)


@functools.lru_cache(maxsize=32)
def _prepare(key: Any) -> tuple[Any, ...]:
    """The plan, what it leaves out, and the program that measures."""
    *_, operands, unit_axis, mask = key.value
    with settings(jax.enable_x64.value), untraced():
        flat, plan, skipped = make_plan(key.alive, operands, unit_axis, mask)

    def measured(operands: list[Any], mask: Any) -> Any:
        return evaluate(flat, plan, operands, mask, Values())[1]

    return plan, skipped, jax.jit(measured)
