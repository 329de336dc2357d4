"""Where in the user's code an operation stands, and whose code it is."""

import functools
import itertools
import os
import sysconfig
from collections.abc import Iterator, Sequence

from jaxact._jaxpr import programs
from jaxact._jaxpr.programs import Equation

_FRAMEWORKS = ("jax", "jaxlib", "jaxact", "flax", "equinox", "keras", "optax")
_STDLIB = sysconfig.get_path("stdlib")
_JAXACT = os.path.dirname(os.path.dirname(__file__)) + os.sep
# The tools call a user's function from these files, so what is above is no part of it.
_CALLERS = tuple(
    _JAXACT + os.path.join(*p) for p in [("_rewrite", "model.py"), ("_probe", "")]
)
_JAX_NN = os.path.join("jax", "_src", "nn", "")
YOURS = "yours"


@functools.cache
def package(path: str) -> str:
    """The installed package that a file is in; YOURS if none, and "" for Python's."""
    _, installed, rest = path.rpartition(f"-packages{os.sep}")
    if installed:
        return rest.split(os.sep)[0].removesuffix(".py")
    if path.startswith(_JAXACT):
        return "jaxact"
    return "" if path.startswith((_STDLIB, "<frozen")) else YOURS


def _frames(nested: Sequence[Equation]) -> Iterator[tuple[str, int]]:
    """The calls that led to the last equation, from the innermost up to the tool."""
    for eqn in reversed(nested):
        for path, number in programs.frames(eqn):
            if path.startswith(_CALLERS):
                break
            yield path, number


def line(nested: Sequence[Equation], or_jax_nn: bool = False) -> tuple[str, int]:
    """The innermost line of the user's code. Each equation encloses the next."""
    frames = list(_frames(nested))
    yours = (frame for frame in frames if package(frame[0]) not in ("", *_FRAMEWORKS))
    theirs = (frame for frame in frames if or_jax_nn and _JAX_NN in frame[0])
    return next(itertools.chain(yours, theirs), ("", 0))


def place(nested: Sequence[Equation]) -> str:
    path, number = line(nested)
    return path and f"{path}:{number}"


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
