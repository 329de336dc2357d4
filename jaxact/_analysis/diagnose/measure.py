"""Evaluate one activation of a jaxpr, and reduce it to the sums of its units."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxact._activations.rectifiers import leaky_relu
from jaxact._activations.sigmoidal import sigmoid
from jaxact._analysis.diagnose.calls import Call
from jaxact._analysis.diagnose.jaxprs import bind
from jaxact._analysis.diagnose.layout import align, output_axes
from jaxact._analysis.diagnose.stats import check_shape, reduce
from jaxact._analysis.diagnose.tails import Tails, find_tails, value_and_slope
from jaxact._core.inputs import as_float
from jaxact._core.precision import working_dtype
from jaxact._core.registry import Record

# The input and the slope in the output's layout, and the activation's tails.
Reading = tuple[Array, Array, Tails]


def measure(call: Call, operands: Sequence[Any], unit_axis: int) -> tuple[Array, Array]:
    """The activation's output, and the sums of `ActivationStats`."""
    check_shape(f"{call.record.name}{call.context.where}", call.shape, unit_axis)
    (y,) = bind(call.eqn, operands)
    read = _read_surrogate if call.has_surrogate else _read
    x, slope, tails = read(call, operands)
    x, slope = (v if v.shape == y.shape else _spread(v, y) for v in (x, slope))
    return y, reduce(x, y, slope, tails, unit_axis)


def _spread(value: Array, like: Array) -> Array:
    return value + jnp.zeros_like(like, value.dtype)


def _read(call: Call, operands: Sequence[Any]) -> Reading:
    record = call.record
    names = call.operand_names
    given = dict(zip(names, operands, strict=True))
    source = record.wiring.inputs[0]
    index = names.index(source)
    x = as_float(record.name, align(call, index, given[source]))
    params = {
        name: _parameter(call, names.index(name), given[name])
        for name in record.wiring.parameters
        if name in given
    }
    function: Callable[..., Array]
    if record.kind == "random":  # Only a slope that is never drawn above 0 is flat.
        upper = params.get("upper", record.wiring.defaults["upper"])
        function, params = leaky_relu, {"negative_slope": upper}
    elif record.kind == "gated" and "up" not in given:  # The gate is half of `x`.
        (axis,) = np.flatnonzero(np.subtract(x.shape, call.shape) > 0)
        x = jnp.split(x, 2, int(axis))[1]
        tails = _tails(sigmoid, {}, x)
        return x, value_and_slope(sigmoid, x)[1], tails
    else:
        function = _gate(record) if "up" in given else record.function

    if not jnp.issubdtype(jnp.result_type(given[source]), jnp.floating):
        slope = value_and_slope(functools.partial(function, **params), x)[1]
        return x, slope, _tails(function, params, x)

    # The equation itself has the flags and the noise, which its operands do not show.
    def unit(value: Array) -> Array:
        ones = {"up": jnp.ones_like(given["up"])} if "up" in given else {}
        return jnp.asarray(
            bind(call.eqn, [*(given | ones | {source: value}).values()])[0]
        )

    value = jnp.asarray(given[source])
    _, slope = jax.jvp(unit, (value,), (jnp.ones_like(value),))
    return x, slope, _tails(function, params, x)


def _parameter(call: Call, index: int, value: Any) -> Any:
    """Aligned to the output, or a Python number if it is a constant of the program."""
    if isinstance(value, jax.Array) or np.ndim(value):
        return align(call, index, value)
    return float(np.asarray(value))


@functools.cache
def _gate(record: Record) -> Callable[[Array], Array]:
    return lambda gate: record.function(gate, 1.0)


def _tails(function: Callable[..., Array], params: dict[str, Any], x: Array) -> Tails:
    dtype = working_dtype(x.dtype)
    if all(isinstance(value, float) for value in params.values()):
        return _constant_tails(function, dtype, **params)
    like = functools.reduce(
        jnp.add, (jnp.zeros_like(v, dtype) for v in params.values())
    )
    return find_tails(functools.partial(function, **params), like)


@functools.lru_cache(maxsize=256)
def _constant_tails(
    function: Callable[..., Array], dtype: Any, **params: float
) -> Tails:
    """Searched once, so that the compiled program holds just three numbers."""
    f = functools.partial(function, **params)
    with jax.core.eval_context():
        tails: Tails = jax.device_get(
            jax.jit(lambda: find_tails(f, jnp.zeros((), dtype)))()
        )
    return tails


def surrogate_slope(call: Call, operands: Sequence[Any]) -> Array:
    """The slope of `step` with a surrogate, in the layout of its last operand, x."""
    *closed, x = operands
    return value_and_slope(lambda x: bind(call.eqn, [*closed, x])[0], x)[1]


def _read_surrogate(call: Call, operands: Sequence[Any]) -> Reading:
    """A surrogate exists only inside its equation, which takes inputs of one shape."""
    *closed, x = map(jnp.asarray, operands)
    if x.ndim != len(call.shape):
        raise NotImplementedError(
            f"diagnose cannot measure step{call.context.where}, because vmap maps its "
            "threshold or surrogate but not its input. Map the input too."
        )
    axes = output_axes(call, len(closed))
    uniform = all(value.size == 1 for value in closed)

    def step(t: Array) -> Array:
        full = _spread(t, x) if uniform else t.transpose(axes)
        y: Array = bind(call.eqn, [*closed, full])[0]
        return y.max() if uniform else y

    aligned = align(call, len(closed), x)
    tails = find_tails(step, jnp.zeros((), x.dtype) if uniform else aligned)
    slope = surrogate_slope(call, operands)
    return aligned, align(call, len(closed), slope), tails
