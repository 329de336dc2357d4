"""Find an activation by name."""

import difflib
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxact._activations.sources import LEARNED, SOURCES, Meaning, Source
from jaxact._core.registry import RECORDS, Record, call_text


class Configured:
    """An activation with some arguments fixed. It hashes and compares by value."""

    def __init__(self, function: Callable[..., Array], params: dict[str, Any]) -> None:
        self.function = function
        self.params = {name: _snapshot(params[name]) for name in sorted(params)}
        self.__name__ = function.__name__

    def __call__(self, *args: Any, **kwargs: Any) -> Array:
        return self.function(*args, **(self.params | kwargs))

    def _key(self) -> tuple[Any, ...]:
        return self.function, *((n, _hashable(v)) for n, v in self.params.items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Configured) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        return call_text(self.__name__, self.params)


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


def _records() -> dict[str, Record]:
    """Each name's first record, which is that of its default form."""
    return {name: r for r in reversed(RECORDS) for name in (r.name, *r.aliases)}


def _plain(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


def names() -> tuple[str, ...]:
    """The name of every activation, aliases included, in alphabetical order.

    >>> jaxact.names()[:3]
    ('alpha_dropout', 'celu', 'clipped_gelu')
    """
    return tuple(sorted(_records()))


def _find(name: str, source: Source | None) -> tuple[Record, dict[str, Any]]:
    if not isinstance(name, str):
        raise TypeError(f"An activation's name is a string like 'relu', got {name!r}.")
    if source is not None and source not in SOURCES:
        raise ValueError(f"`source` must be one of {list(SOURCES)}, got {source!r}.")
    known: dict[str, Meaning] = {n: (n, {}) for n in names()}
    known |= SOURCES[source] if source else {}
    spelling = {_plain(n): n for n in known}
    if _plain(name) in spelling:
        target, params = known[spelling[_plain(name)]]
        return _records()[target], params

    owners = [s for s in SOURCES if _plain(name) in map(_plain, SOURCES[s])]
    nearest = [spelling[n] for n in difflib.get_close_matches(_plain(name), spelling)]
    if owners:
        hint = f"It is a name of another framework: pass source={owners[0]!r}."
    elif nearest:
        hint = f"Did you mean {' or '.join(map(repr, nearest))}?"
    else:
        hint = "jaxact.names() lists them all."
    raise ValueError(f"No activation is called {name!r}. {hint}")


def get(
    name: str, /, *, source: Source | None = None, **params: Any
) -> Callable[..., Array]:
    """Look up an activation, and fix some of its arguments.

    The result pickles and hashes, and equal calls give equal results. So it can be a
    static argument of `jit`, or a field of a model, without causing a retrace.

    Args:
        name: Its name. Case, `-` and `_` are ignored.
        source: "torch", "keras" or "transformers", to get what that framework means by
            the name, with that framework's defaults.
        params: Arguments to fix, under jaxact's names for them.

    >>> jaxact.get("LeakyReLU", negative_slope=0.2)
    leaky_relu(negative_slope=0.2)
    >>> jaxact.get("gelu", source="torch")
    gelu(approximate=False)
    """
    record, preset = _find(name, source)
    params = preset | params
    wiring = record.wiring
    wiring.check(params)

    learned, hint = LEARNED.get((source or "", record.name), ((), ""))
    required = [
        n for n in wiring.parameters if wiring.defaults[n] is inspect.Parameter.empty
    ]
    if missing := [n for n in (*required, *learned) if n not in params]:
        example = "".join(f", {n}=..." for n in missing)
        origin = f", source={source!r}" if source else ""
        raise ValueError(
            f"{record.name} needs {' and '.join(missing)}: call "
            f"get({name!r}{origin}{example}).{hint}"
        )
    # A default that is spelled out is left out, so that equal functions compare equal.
    changed = {
        n: v
        for n, v in params.items()
        if not (isinstance(v, int | float | None) and v == wiring.defaults[n])
    }
    return Configured(record.function, changed) if changed else record.function


_JNP = types.SimpleNamespace(
    **{name: getattr(jnp, name) for name in ("exp", "log", "tanh", "where", "pi")},
    sqrt=lambda x: x**0.5,
    erf=lax.erf,
    sum=functools.partial(jnp.sum, axis=-1, keepdims=True),
)


def textbook(name: str, /, **params: Any) -> Callable[..., Array]:
    """An activation's definition in plain `jax.numpy`, with no guards or custom rules.

    It overflows and cancels where the formula does. Use it where a custom derivative
    cannot go, as in `jax.experimental.jet`. The softmaxes work on the last axis.

    >>> print(jaxact.textbook("softplus")(100.0), jaxact.softplus(100.0))
    inf 100.0
    """
    get(name, **params)
    record, _ = _find(name, None)
    if record.textbook is None:
        raise ValueError(f"{record.name} has no closed form: {record.formula}.")
    return functools.partial(record.textbook, _JNP, **record.settings(**params))
