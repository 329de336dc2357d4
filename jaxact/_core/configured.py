"""The objects that `get` returns: an activation, with or without fixed arguments."""

import functools
import importlib
import inspect
from collections.abc import Callable, Mapping
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from jaxact._core.naming import name_of, title


class BuiltIn:
    """One of jaxact's own activations, which acts as a function does.

    Keras would save a true function under its bare name, and may then load its own
    function of that name. An object gets to say what it is.
    """

    __name__: str
    __qualname__: str

    def __init__(self, function: Callable[..., Array]) -> None:
        self.__function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Array:
        return self.__function(*args, **kwargs)

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(vars(self)["__wrapped__"])

    def __get__(self, instance: object, owner: object = None) -> Self:
        return self  # With this method, `help` and `inspect` take it for a routine.

    def __reduce__(self) -> str:
        return self.__qualname__

    def get_config(self) -> dict[str, Any]:
        """What Keras saves."""
        return _for_keras(self.__name__, None, {})

    def __repr__(self) -> str:
        return f"<function jaxact.{self.__name__}>"


class Configured:
    """Like `functools.partial`, but it hashes and compares by value."""

    source: str | None = None  # The framework whose layout a subclass follows.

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
        """What Keras saves."""
        return _for_keras(self.__name__, self.source, self.keywords)

    def _key(self) -> tuple[Any, ...]:
        fixed = ((name, _hashable(value)) for name, value in self.keywords.items())
        return self.func, self.source, *fixed

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Configured) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        return title(self)


def _for_keras(name: str, source: str | None, params: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `get`. Keras asks for them before it looks up the class."""
    importlib.import_module("jaxact.keras")
    # A Keras that does not know the class shows all of this in its error.
    hint = "To load this activation, first run `import jaxact.keras`."
    return {"hint": hint, "name": name, "source": source, "params": dict(params)}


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
