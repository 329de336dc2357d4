"""Trace a model as it is now, and run the measuring version of that trace."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxact._core.activation import watcher
from jaxact._diagnose.calls import Plan, outline, plan
from jaxact._diagnose.interpreter import Results, evaluate, in_order
from jaxact._diagnose.layer import LayerReport
from jaxact._diagnose.report import Diagnosis
from jaxact._diagnose.stats import DORMANT_THRESHOLD, ActivationStats, check_options
from jaxact._diagnose.watch import watch
from jaxact._jaxpr import programs
from jaxact._jaxpr.fingerprint import Key, structure


def diagnose(
    model: Callable[..., Any],
    /,
    *args: Any,
    unit_axis: int = -1,
    dormant_threshold: float = DORMANT_THRESHOLD,
    **kwargs: Any,
) -> Diagnosis:
    """Run `model(*args, **kwargs)` once, and report on each jaxact activation in it.

    That includes any that you made with `jaxact.activation`. The model is traced anew
    on each call, so the report reflects its current parameters. It is compiled only if
    the trace has changed. Its state stays as it is.

    Args:
        model: Any function that `jax.jit` can trace, an NNX or Equinox module or one
            of its methods, or a Linen module's `apply`.
        args: Its arguments. Arrays are traced, and all else is passed as it is.
        unit_axis: The axis of the units in each activation's output, in which the axes
            of `vmap` come first. Every other axis counts examples.
        dormant_threshold: A unit is dormant if its mean absolute output is at most
            this share of the layer's.
        kwargs: The model's keyword arguments.

    >>> def model(x):
    ...     return jaxact.relu(x - jnp.array([0.0, 0.0, 0.0, 9.0]))
    >>> (layer,) = jaxact.diagnose(model, jnp.ones((8, 4))).layers
    >>> layer.activation, layer.dead, layer.dead_units
    ('relu', 0.25, array([3]))
    """
    if not callable(model):
        raise TypeError(
            f"diagnose: `model` must be callable, got a {type(model).__name__}. Pass "
            "the function first and then its arguments: diagnose(model, params, x)."
        )
    threshold = check_options("diagnose", unit_axis, dormant_threshold)
    with jax.disable_jit(False):
        jaxpr, operands = _trace(model, args, kwargs)
        steps = plan(jaxpr)
        results = _compile(_Program(jaxpr, steps, unit_axis))(operands)
    if any(isinstance(sums, jax.core.Tracer) for sums in jax.tree.leaves(results)):
        raise TypeError(
            "diagnose returns numbers to read, so it cannot run under jit or another "
            "transformation. Call jaxact.activation_stats there."
        )
    layers = []
    for call, position, iteration, sums in in_order(steps, jax.device_get(results)):
        stats = ActivationStats(sums.astype(np.float64), threshold)
        if stats.examples:
            where = call.context.place, "/".join(call.context.scopes), iteration
            layers.append(LayerReport(call.name, *where, call.shape, stats, position))
    return Diagnosis(tuple(layers), outline(steps))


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


def _trace(model: Any, args: Any, kwargs: Any) -> tuple[programs.Jaxpr, list[Any]]:
    """The jaxpr, and every array that it reads: closed over first, then passed."""
    leaves, tree = jax.tree.flatten((_as_tree(model), args, kwargs))
    arrays = {n: leaf for n, leaf in enumerate(leaves) if _is_array(leaf)}

    def diagnosed_model(arrays: dict[int, Any]) -> None:
        # Modules are rebuilt around the tracers, so the model updates only a copy.
        f, args, kwargs = jax.tree.unflatten(
            tree, [arrays.get(*pair) for pair in enumerate(leaves)]
        )
        try:
            f(*args, **kwargs)
        except Exception as error:
            if type(error).__name__ == "TraceContextError":
                error.add_note(
                    "diagnose protects the state of modules that it is given. Pass the "
                    "module as an argument: diagnose(lambda m, x: ..., module, x)."
                )
            raise

    with watcher(watch):
        jaxpr = programs.trace(diagnosed_model, arrays)
    operands = [*jaxpr.consts, *arrays.values()]
    return jaxpr, [
        jax.new_ref(v[...]) if isinstance(v, jax.Ref) else v for v in operands
    ]


class _Program(Key):
    """A trace to measure. Equal programs give equal results on equal operands."""

    def __init__(self, jaxpr: programs.Jaxpr, steps: Plan, unit_axis: int) -> None:
        super().__init__((structure(jaxpr), unit_axis))
        self.jaxpr, self.steps, self.unit_axis = (
            programs.opened(jaxpr),
            steps,
            unit_axis,
        )

    def run(self, operands: list[Any]) -> Results:
        return evaluate(self.jaxpr, operands, self.steps, self.unit_axis)[1]


@functools.lru_cache(maxsize=32)
def _compile(program: _Program) -> Callable[[list[Any]], Results]:
    return jax.jit(program.run)
