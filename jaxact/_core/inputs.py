"""What an activation accepts, and the error for everything else."""

import dataclasses
import functools
import math
import reprlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

Axis = int | tuple[int, ...] | None
_ARRAYS = (jax.Array, np.ndarray, np.generic)


@dataclasses.dataclass(frozen=True)
class Domain:
    """The values a parameter may take. `holds` works on numbers and NumPy arrays."""

    description: str
    holds: Callable[[Any], Any]

    def check(self, function: str, name: str, value: object) -> None:
        """Raise unless `value` is an array or a number and, if concrete, is inside."""
        if type(value) is float and self.holds(value):
            return
        check_array(function, name, value)
        known = concrete(value)
        if known is not None and not (inside := np.asarray(self.holds(known))).all():
            outlier = np.extract(~inside, known)[0]
            raise ValueError(
                f"{function}: `{name}` must be {self.description}, got {outlier}."
            )


NUMBER = Domain("a number, not NaN", lambda v: v == v)
FINITE = Domain("finite", lambda v: abs(v) < math.inf)
POSITIVE = Domain("positive and finite", lambda v: (v > 0) & (v < math.inf))
NON_NEGATIVE = Domain("finite and at least 0", lambda v: (v >= 0) & (v < math.inf))


def _describe(value: object) -> str:
    if isinstance(value, _ARRAYS):
        return f"an array of dtype {value.dtype}"
    if value is None:
        return "None"
    return f"the {type(value).__name__} {reprlib.repr(value)}"


@functools.cache
def _is_a(dtype: Any, *kinds: Any) -> bool:
    return any(jnp.issubdtype(dtype, kind) for kind in kinds)


def check_array(function: str, name: str, value: object) -> None:
    """Raise a TypeError unless `value` is a real array or number."""
    dtype = getattr(value, "dtype", None)
    is_array = isinstance(value, _ARRAYS)
    if is_array and _is_a(dtype, jnp.floating, jnp.integer, np.bool_):
        return
    if isinstance(value, int | float):
        return
    if isinstance(value, complex) or (is_array and _is_a(dtype, jnp.complexfloating)):
        repair = "Apply it to the real and imaginary parts separately."
    elif is_array and _is_a(dtype, jax.dtypes.prng_key):
        repair = "Pass the data here; only the random activations take a key, first."
    elif value is None or isinstance(value, str):
        repair = "Pass a number or an array of numbers."
    else:
        repair = f"Convert it with jnp.asarray({name}, dtype=float)."
    raise TypeError(
        f"{function}: `{name}` must be a real array or number, "
        f"got {_describe(value)}. {repair}"
    )


def concrete(value: Any) -> Any:
    """`value` as a number or a float64 NumPy array; None while it is being traced."""
    if isinstance(value, int | float):
        return value
    return None if isinstance(value, jax.core.Tracer) else np.asarray(value, np.float64)


def check_order(function: str, **bounds: Any) -> None:
    """Raise if the first of two concrete bounds is above the second."""
    low, high = map(concrete, bounds.values())
    if low is not None and high is not None and np.any(low > high):
        first, second = bounds
        raise ValueError(
            f"{function}: `{first}` must not be above `{second}`, got {low} and {high}."
        )


def check_flag(function: str, name: str, value: object) -> None:
    if isinstance(value, (int, np.bool_)) and value in (0, 1):
        return
    torch = {"tanh": True, "none": False}.get(value) if type(value) is str else None
    repair = "Under jit, make it static." if torch is None else f"Pass {torch} for it."
    raise ValueError(
        f"{function}: `{name}` must be True or False, got {_describe(value)}. {repair}"
    )


def check_callable(function: str, name: str, value: object) -> None:
    if value is not None and not callable(value):
        raise TypeError(
            f"{function}: `{name}` must be a function, got {_describe(value)}. "
            "Pass one such as jaxact.sigmoid; jaxact.get looks it up by name."
        )


def check_axis(function: str, name: str, value: object) -> None:
    axes = () if value is None else value if isinstance(value, tuple) else (value,)
    if not all(isinstance(a, int | np.integer) and type(a) is not bool for a in axes):
        raise ValueError(
            f"{function}: `{name}` must be an int, a tuple of ints or None (and static "
            f"under jit), got {_describe(value)}."
        )


def check_mask(function: str, name: str, value: object) -> None:
    if value is None:
        return
    check_array(function, name, value)
    if not _is_a(jnp.result_type(value), np.bool_):
        raise TypeError(
            f"{function}: `{name}` must be boolean, got {_describe(value)}. Pass a "
            f"comparison that is True for the entries to keep, such as `{name} != 0`."
        )


def check_key(function: str, name: str, value: Any) -> None:
    is_array = isinstance(value, _ARRAYS)
    if not (is_array and _is_a(value.dtype, jax.dtypes.prng_key, np.uint32)):
        raise TypeError(
            f"{function}: the first argument must be a PRNG key, got "
            f"{_describe(value)}. Call {function}(jax.random.key(0), x, ...)."
        )


def as_float(function: str, x: ArrayLike, name: str = "x") -> Array:
    """`x` as a JAX array; integers and bools become the default float."""
    check_array(function, name, x)
    x = jnp.asarray(x)
    if jnp.issubdtype(x.dtype, jnp.floating):
        return x
    # A Python int becomes what a Python float would: weakly typed.
    return x * 1.0 if x.weak_type else x.astype(float)


def align(function: str, name: str, value: Array, shape: tuple[int, ...]) -> Array:
    """Give `value` the rank of `shape`, aligned to its trailing axes."""
    padded = (1,) * (len(shape) - value.ndim) + value.shape
    if len(padded) > len(shape) or any(
        size != 1 and size != full for size, full in zip(padded, shape, strict=True)
    ):
        raise ValueError(
            f"{function}: `{name}` has shape {value.shape}, which does not broadcast "
            f"to the input's shape {shape}. It aligns to the trailing axes: add axes "
            "of length 1 after it to reach an earlier one."
        )
    return jnp.expand_dims(value, tuple(range(len(shape) - value.ndim)))


def resolve_axes(function: str, axis: Axis, shape: tuple[int, ...]) -> tuple[int, ...]:
    """`axis` as distinct non-negative axes of `shape`. A scalar is a row of one."""
    rank = len(shape)
    if axis is None or (rank == 0 and axis in (0, -1)):
        return tuple(range(rank))
    given = axis if isinstance(axis, tuple) else (axis,)
    axes = {int(a) % rank for a in given if -rank <= a < rank}
    if len(axes) != len(given):
        raise ValueError(
            f"{function}: axis={axis} does not fit an input of shape {shape}. Name "
            f"each axis once, from {-rank} to {rank - 1}, or pass None for all."
        )
    return tuple(sorted(axes))


def broadcast(function: str, arrays: list[Array]) -> list[Array]:
    """Check that the inputs of a gated unit fit each other, and give them one rank."""
    shapes = [x.shape for x in arrays]
    try:
        rank = len(jnp.broadcast_shapes(*shapes))
    except ValueError:
        raise ValueError(
            f"{function}: inputs of shapes {shapes[0]} and {shapes[1]} do not "
            "broadcast together. Project both to the same width."
        ) from None
    return [jnp.expand_dims(x, tuple(range(rank - x.ndim))) for x in arrays]


def check_per_row(
    function: str, name: str, value: ArrayLike, axes: tuple[int, ...]
) -> None:
    """Raise unless an aligned parameter has one value for each row."""
    shape = jnp.shape(value)
    if shape and any(shape[axis] != 1 for axis in axes):
        raise ValueError(
            f"{function}: `{name}` must be the same all along a row, but its shape "
            f"aligns as {shape}. Give it length 1 on axes {axes}."
        )
