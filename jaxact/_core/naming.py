"""The names of a function and of its arguments."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp


def name_of(fn: Any) -> str:
    """The bare name of a callable. A string is its own name."""
    if _is_partial(fn):
        return name_of(fn.func)
    return fn if isinstance(fn, str) else getattr(fn, "__name__", type(fn).__name__)


def title(fn: Any) -> str:
    """The name with any fixed arguments, and with its module if it is JAX's."""
    if _is_partial(fn):
        return title(fn.func) + _arguments(fn.keywords)
    name = name_of(fn)
    for prefix, module in ("jnp", jnp), ("jax.nn", jax.nn):
        if vars(module).get(name) is fn:
            return f"{prefix}.{name}"
    return name


def call_by_name(
    fn: Callable[..., Any], signature: inspect.Signature, named: Mapping[str, Any]
) -> Any:
    """`fn(**named)`, also where an argument can only be passed by position."""
    bound = signature.bind_partial()
    bound.arguments.update(named)
    return fn(*bound.args, **bound.kwargs)


def _is_partial(fn: Any) -> bool:
    return hasattr(fn, "func") and hasattr(fn, "keywords")


def _arguments(fixed: Mapping[str, Any]) -> str:
    shown = (
        f"{key}={value.__name__ if inspect.isroutine(value) else repr(value)}"
        for key, value in fixed.items()
    )
    return f"({', '.join(shown)})" if fixed else ""
