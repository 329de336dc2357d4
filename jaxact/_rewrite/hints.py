"""What the names of a model's arguments and fields say about the arrays in them."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable
from typing import Any

WEIGHTS, UNKNOWN, DATA = -1, 0, 1
_WEIGHTS = r"w[a-z]?|weights?|kernels?|bias(es)?|params?|parameters|variables|theta"
_DATA = r"xs?|inputs?|batch|data|images?|tokens|features|obs|observations?"


def hint_of(names: Iterable[str]) -> int:
    """What the first name that tells anything takes an array for."""
    return next(filter(None, map(_meaning, names)), UNKNOWN)


@functools.lru_cache(maxsize=1024)
def _meaning(name: str) -> int:
    words = re.findall("[a-z]+", name.lower())
    if any(re.fullmatch(_WEIGHTS, word) for word in words):
        return WEIGHTS
    # The last word says what it is, so `input_proj` is no input.
    return DATA if words and re.fullmatch(_DATA, words[-1]) else UNKNOWN


def positional_names(model: Callable[..., Any]) -> dict[int, str]:
    """The names of the arguments that it takes by position, as far as it tells."""
    try:
        parameters = inspect.signature(model).parameters.values()
    except (TypeError, ValueError):
        return {}
    return dict(enumerate(p.name for p in parameters if p.kind < p.VAR_POSITIONAL))


def default_hint(model: Callable[..., Any]) -> int:
    """What an argument holds if no name tells. A module has its weights inside."""
    model = inspect.unwrap(model)
    is_function = inspect.isroutine(model) or isinstance(model, functools.partial)
    return UNKNOWN if is_function else DATA
