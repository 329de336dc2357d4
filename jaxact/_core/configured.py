"""An activation with some of its arguments fixed."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxact._core.naming import name_of, title


class Configured:
    """Like `functools.partial`, but it hashes and compares by value."""

    def __init__(self, func: Callable[..., Array], keywords: Mapping[str, Any]) -> None:
        self.func = func
        self.keywords = {name: _snapshot(keywords[name]) for name in sorted(keywords)}
        self.__name__, self.__doc__ = name_of(func), func.__doc__

    def __call__(self, *args: Any, **kwargs: Any) -> Array:
        return self.func(*args, **(self.keywords | kwargs))

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(functools.partial(self.func, **self.keywords))

    def __getstate__(self) -> dict[str, Any]:
        return {"function": self.func, "params": self.keywords}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Configured.__init__(self, state["function"], state["params"])

    def get_config(self) -> dict[str, Any]:
        """What Keras saves. `jaxact.keras` reads it back."""
        return {"name": self.__name__, "params": dict(self.keywords)}

    def _key(self) -> tuple[Any, ...]:
        return self.func, *((n, _hashable(v)) for n, v in self.keywords.items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Configured) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        return title(self)


def _snapshot(value: Any) -> Any:
    """Copy an array, so that a later change to it cannot change the hash."""
    is_array = isinstance(value, np.ndarray | jax.Array)
    return np.array(value) if is_array and not _is_traced(value) else value


def _hashable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    return ("traced", id(value)) if _is_traced(value) else value


def _is_traced(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer)
