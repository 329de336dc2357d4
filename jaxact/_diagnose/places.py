"""Where in the user's code an operation stands, and whose code it is."""

import functools
import os
import sysconfig
from collections.abc import Iterator, Sequence

from jaxact._jaxpr import programs
from jaxact._jaxpr.programs import Equation

_FRAMEWORKS = ("jax", "jaxlib", "jaxact", "flax", "equinox", "keras", "optax")
_STDLIB = sysconfig.get_path("stdlib")
_HERE = os.path.dirname(__file__)
_JAX_NN = os.path.join("jax", "_src", "nn", "")
YOURS = "yours"


@functools.cache
def package(path: str) -> str:
    """The installed package that a file is in; YOURS if none, and "" for Python's."""
    _, installed, rest = path.rpartition(f"-packages{os.sep}")
    if installed:
        return rest.split(os.sep)[0].removesuffix(".py")
    if path.startswith(os.path.dirname(_HERE) + os.sep):
        return "jaxact"
    return "" if path.startswith((_STDLIB, "<frozen")) else YOURS


def _frames(nested: Sequence[Equation]) -> Iterator[tuple[str, int]]:
    """The calls that led to the last equation, from the innermost up to `diagnose`."""
    for eqn in reversed(nested):
        for path, line in programs.frames(eqn):
            if path == os.path.join(_HERE, "model.py"):
                break
            yield path, line


def place(nested: Sequence[Equation]) -> str:
    """The innermost line of the user's code. Each equation encloses the next."""
    for path, line in _frames(nested):
        if package(path) not in ("", *_FRAMEWORKS):
            return f"{path}:{line}"
    return ""


def at(nested: Sequence[Equation]) -> str:
    return f" at {found}" if (found := place(nested)) else ""


def scope(nested: Sequence[Equation]) -> str:
    names = (name for eqn in nested for name in programs.scopes(eqn))
    # Equinox names a scope for each class, which tells no two modules apart.
    return "/".join(name for name in names if not name.startswith("eqx."))


def author(nested: Sequence[Equation]) -> str:
    """The package whose formula holds the last equation, or YOURS."""
    inside = (
        [*programs.equations(*bodies)]
        if (bodies := programs.bodies(nested[-1]))
        else []
    )
    for path, _ in _frames([*nested, *inside[-1:]]):
        if _JAX_NN in path:
            break
        if package(path) not in ("", "jax", "jaxlib"):
            return package(path)
    return "jax"
