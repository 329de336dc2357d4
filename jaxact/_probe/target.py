"""The function under study, given as a callable or by its name."""

from collections.abc import Callable, Iterable

import jax

from jaxact._core.naming import title
from jaxact._lookup import get

Activation = Callable[[jax.Array], jax.Array]
Target = str | Activation


def lookup(fn: Target) -> Activation:
    """The callable that `fn` is or names."""
    if isinstance(fn, str):
        return get(fn)
    if not callable(fn):
        raise TypeError(
            f"expected an activation's name or a callable, got {type(fn).__name__}. "
            "Pass the function itself, such as jaxact.gelu or 'gelu'."
        )
    return fn


def titled(fns: Iterable[Target], named: dict[str, Target]) -> list[tuple[str, Target]]:
    """Functions given by position or by keyword, each with its title."""
    pairs = [*((title(fn), fn) for fn in fns), *named.items()]
    if not pairs:
        raise TypeError("Pass at least one activation, such as 'relu' or jax.nn.gelu.")
    return pairs
