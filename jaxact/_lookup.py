"""Find an activation by name."""

import difflib
import functools
import types
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxact._activations import DEFINITIONS
from jaxact._core.configured import Configured
from jaxact._core.definition import Definition, Record
from jaxact._sources import (
    COMPOSED,
    LAYER_DEFAULTS,
    LEARNED,
    SOURCES,
    TORCH_LAYOUTS,
    Meaning,
    Source,
)


def _plain(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")


def names() -> tuple[str, ...]:
    """The name of every activation, aliases included, in alphabetical order.

    >>> jaxact.names()[:3]
    ('alpha_dropout', 'celu', 'clipped_gelu')
    """
    return tuple(sorted(DEFINITIONS))


def find(name: str, source: Source | None = None) -> tuple[Definition, dict[str, Any]]:
    """The activation with that name, and the arguments that `source` implies."""
    if not isinstance(name, str):
        raise TypeError(f"An activation's name is a string like 'relu', got {name!r}.")
    if source is not None and source not in SOURCES:
        raise ValueError(f"`source` must be one of {list(SOURCES)}, got {source!r}.")
    known: dict[str, Meaning] = {n: (n, {}) for n in names()}
    known |= SOURCES[source] if source else {}
    spelling = {_plain(n): n for n in known}
    if _plain(name) in spelling:
        target, params = known[spelling[_plain(name)]]
        return DEFINITIONS[target], params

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
        name: Its name. Case, `-` and `_` are ignored, except where they tell Keras's
            layer "LeakyReLU" from its function "leaky_relu".
        source: "torch", "keras", "transformers", "timm" or "diffusers", to get what
            that framework means by the name, with that framework's defaults.
        params: Arguments to fix, under jaxact's names for them.

    >>> jaxact.get("LeakyReLU", negative_slope=0.2)
    leaky_relu(negative_slope=0.2)
    >>> jaxact.get("gelu", source="torch")
    gelu(approximate=False)
    """
    _refuse_composed(name, source)
    definition, preset = find(name, source)
    layer_defaults = LAYER_DEFAULTS.get((source, name.lower()), {})
    params = definition.accept(preset | layer_defaults | params)

    learned, hint = LEARNED.get((source or "", definition.name), ((), ""))
    if missing := [n for n in (*definition.required, *learned) if n not in params]:
        example = "".join(f", {n}=..." for n in missing)
        origin = f", source={source!r}" if source else ""
        raise ValueError(
            f"{definition.name} needs {' and '.join(missing)}: call "
            f"get({name!r}{origin}{example}).{hint}"
        )
    # A default that is spelled out is left out, so that equal functions compare equal.
    changed = {
        n: v
        for n, v in params.items()
        if not (isinstance(v, int | float | None) and v == definition.defaults[n])
    }
    for layout in TORCH_LAYOUTS:
        if layout.serves(definition.name, source, params):
            return layout(definition.function, changed)
    return Configured(definition.function, changed) if changed else definition.function


def _refuse_composed(name: str, source: Source | None) -> None:
    for (owner, composed), expression in COMPOSED.items():
        if owner == source and _plain(composed) == _plain(str(name)):
            raise ValueError(
                f"jaxact has no single function for {name!r} of {source}. Write "
                f"{expression}"
            )


_JNP = types.SimpleNamespace(
    **{n: getattr(jnp, n) for n in ("exp", "log", "sin", "tanh", "where", "pi")},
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
    record = find(name)[0].records[0]
    if record.claims.textbook is None:
        raise ValueError(f"{record.name} has no closed form: {record.claims.formula}.")
    return plain_form(record, **params)


def plain_form(record: Record, **params: Any) -> Callable[..., Array]:
    """A record's textbook formula, in `jax.numpy`."""
    textbook: Any = record.claims.textbook
    return functools.partial(textbook, _JNP, **record.settings(**params))
