"""What an argument of each role accepts, and the error for everything else.

Each `as_…` takes the function's name, the argument's name and its value. It returns
what to compile with, and runs before `jit`, while a value may still be concrete.
"""

import functools
import reprlib
from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

import jaxact
from jaxact._core.roles import Domain, Role

_ARRAYS = (jax.Array, np.ndarray, np.generic)


def _describe(value: object) -> str:
    if isinstance(value, _ARRAYS):
        return f"an array of dtype {value.dtype}"
    if value is None:
        return "None"
    return f"the {type(value).__name__} {reprlib.repr(value)}"


@functools.cache
def _is_a(dtype: Any, *kinds: Any) -> bool:
    return any(jnp.issubdtype(dtype, kind) for kind in kinds)


def as_array(function: str, name: str, value: Any) -> Any:
    """An array or a Python number, from one of those or from an `nnx.Param`."""
    if isinstance(value, int | float | complex):
        return value
    if not isinstance(value, _ARRAYS) and hasattr(value, "__jax_array__"):
        value = value.__jax_array__()
    is_array = isinstance(value, _ARRAYS)
    if is_array and _is_a(value.dtype, jnp.number, np.bool_):
        return value
    if is_array and _is_a(value.dtype, jax.dtypes.prng_key):
        repair = "Pass the data here; only the random activations take a key, first."
    elif value is None or isinstance(value, str):
        repair = "Pass a number or an array of numbers."
    else:
        repair = f"Convert it with jnp.asarray({name}, dtype=float)."
    raise TypeError(
        f"{function}: `{name}` must be an array or a number, "
        f"got {_describe(value)}. {repair}"
    )


def as_input(function: str, name: str, value: Any) -> Any:
    """The same with the host's integers as floats, since JAX would wrap wide ones."""
    value = as_array(function, name, value)
    if type(value) is int:
        return float(value)
    is_host = isinstance(value, np.ndarray | np.generic)
    return value.astype(float) if is_host and value.dtype.kind in "iu" else value


def _as_integer_input(function: str, name: str, value: Any) -> Any:
    value = as_array(function, name, value)
    is_host = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "iu"
    if is_host or type(value) is int:
        held = np.iinfo(jax.dtypes.canonicalize_dtype(getattr(value, "dtype", int)))
        if np.any((value < held.min) | (value > held.max)):
            raise ValueError(
                f"{function}: `{name}` has integers that {held.dtype} cannot hold. "
                f"Convert them with np.asarray({name}, float), or enable x64."
            )
    return value


def as_parameter(function: str, name: str, value: Any) -> Any:
    if type(value) is float:
        return value
    value = as_input(function, name, value)
    if jnp.iscomplexobj(value):
        raise TypeError(f"{function}: `{name}` must be real, got {_describe(value)}.")
    return value


def _as_flag(function: str, name: str, value: Any) -> bool:
    if isinstance(value, (int, np.bool_)) and value in (0, 1):
        return bool(value)
    torch = {"tanh": True, "none": False}.get(value) if type(value) is str else None
    repair = "Under jit, make it static." if torch is None else f"Pass {torch} for it."
    raise ValueError(
        f"{function}: `{name}` must be True or False, got {_describe(value)}. {repair}"
    )


def _as_static(function: str, name: str, value: Any) -> Any:
    if isinstance(value, Hashable) and not isinstance(value, jax.Array):
        return value
    raise ValueError(
        f"{function}: `{name}` must be a Python int or str (and static under jit), got "
        f"{_describe(value)}. To pass an array, annotate it as a float."
    )


def as_function(function: str, name: str, value: Any) -> Any:
    if isinstance(value, str):
        return jaxact.get(value)
    if value is None or callable(value):
        return value
    raise TypeError(
        f"{function}: `{name}` must be a function or an activation's name, got "
        f"{_describe(value)}. Pass one such as jaxact.sigmoid or 'sigmoid'."
    )


def _as_axis(function: str, name: str, value: Any) -> Any:
    several = isinstance(value, list | tuple | range)
    axes = tuple(value) if several else () if value is None else (value,)
    if not all(isinstance(a, int | np.integer) and type(a) is not bool for a in axes):
        raise ValueError(
            f"{function}: `{name}` must be an int, a sequence of ints or None (and "
            f"static under jit), got {_describe(value)}."
        )
    return axes if several else value


def _as_mask(function: str, name: str, value: Any) -> Any:
    if value is None:
        return None
    value = as_array(function, name, value)
    if not _is_a(jnp.result_type(value), np.bool_):
        raise TypeError(
            f"{function}: `{name}` must be boolean, got {_describe(value)}. Pass a "
            f"comparison that is True for the entries to keep, such as `{name} != 0`."
        )
    return value


def _as_key(function: str, name: str, value: Any) -> Any:
    if isinstance(value, _ARRAYS) and _is_a(value.dtype, jax.dtypes.prng_key, "uint32"):
        return value
    raise TypeError(
        f"{function}: `{name}` must be a PRNG key, got {_describe(value)}. Make one "
        "with jax.random.key(0), and check the order of the arguments."
    )


ACCEPT: dict[Role, Callable[[str, str, Any], Any]] = {
    Role.INPUT: as_input,
    Role.INTEGER_INPUT: _as_integer_input,
    Role.PARAMETER: as_parameter,
    Role.KEY: _as_key,
    Role.AXIS: _as_axis,
    Role.MASK: _as_mask,
    Role.FUNCTION: as_function,
    Role.FLAG: _as_flag,
    Role.STATIC: _as_static,
}


def flushed(value: Any) -> Any:
    """A NumPy or JAX array with its subnormals as 0, which is how XLA may read them."""
    xp = value.__array_namespace__()
    return xp.where(abs(value) < np.finfo(value.dtype).tiny, 0, value)


def check_domain(
    function: str, name: str, value: Any, domain: Domain, dtype: DTypeLike = "float64"
) -> None:
    """Raise if a concrete value is outside its domain, as `dtype` holds it."""
    if isinstance(value, jax.core.Tracer):
        return
    find: Any = _outlier_of_number if type(value) is float else _outlier
    if (outlier := find(value, domain, dtype)) is None:
        return
    given, held = outlier
    why = f", which {np.dtype(dtype)} holds as {held}" if domain.holds(given) else ""
    raise ValueError(
        f"{function}: `{name}` must be {domain.description}, got {given}{why}."
    )


def _outlier(value: Any, domain: Domain, dtype: DTypeLike) -> tuple[Any, Any] | None:
    given = np.asarray(value, np.float64)
    with np.errstate(all="ignore"):
        held = flushed(given.astype(dtype))
    if (inside := np.asarray(domain.holds(held) & domain.holds(given))).all():
        return None
    return np.extract(~inside, given)[0], np.extract(~inside, held)[0]


_outlier_of_number = functools.lru_cache(maxsize=1024)(_outlier)


def as_float(x: ArrayLike) -> Array:
    """`x` as a JAX array; integers and bools become the default float."""
    x = jnp.asarray(x)
    if jnp.issubdtype(x.dtype, jnp.inexact):
        return x
    # A Python int becomes what a Python float would: weakly typed.
    return x * 1.0 if x.weak_type else x.astype(float)
