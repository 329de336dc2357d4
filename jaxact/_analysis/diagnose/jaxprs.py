"""Read and evaluate jaxprs, in the same way on every supported release of JAX."""

import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core

# Closed or not: JAX 0.12 made the two one class.
Jaxpr = Any
Equation = Any


def opened(jaxpr: Jaxpr) -> Jaxpr:
    return getattr(jaxpr, "jaxpr", jaxpr)


def constants(jaxpr: Jaxpr) -> Sequence[Any]:
    return getattr(jaxpr, "consts", ())


def is_jaxpr(value: object) -> bool:
    return isinstance(opened(value), core.Jaxpr)


def bodies(eqn: Equation) -> list[Jaxpr]:
    """The jaxprs that an equation holds."""
    # An operation that JAX expands later, such as custom_root, has its own parameters.
    params = getattr(eqn.params.get("_prim"), "params", eqn.params)
    return [
        item
        for value in params.values()
        for item in (value if isinstance(value, tuple) else (value,))
        if is_jaxpr(item)
    ]


def bind(eqn: Equation, operands: Sequence[Any]) -> list[Any]:
    """Evaluate one equation."""
    result = eqn.primitive.bind(*operands, **eqn.primitive.get_bind_params(eqn.params))
    return list(result) if eqn.primitive.multiple_results else [result]


_MIXING = ("reduce_sum", "reduce_max", "reduce_min", "dot_general", "cum", "sort")


def mixes_entries(jaxpr: Jaxpr, marked: list[bool]) -> bool:
    """Whether it sums or sorts anything that depends on its marked, last inputs."""
    jaxpr = opened(jaxpr)
    pairs = zip(jaxpr.invars[::-1], marked[::-1], strict=False)
    reached = {id(variable) for variable, mark in pairs if mark}
    for eqn in jaxpr.eqns:
        if any(marks := [id(atom) in reached for atom in eqn.invars]):
            inside = (mixes_entries(body, marks) for body in bodies(eqn))
            if eqn.primitive.name.startswith(_MIXING) or any(inside):
                return True
            reached.update(map(id, eqn.outvars))
    return False


class Key:
    """A value whose hash is computed once, and an object that it stands for."""

    def __init__(self, value: Hashable, alive: Any = None) -> None:
        self.value, self.alive, self.hash = value, alive, hash(value)

    def __hash__(self) -> int:
        return self.hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Key) and self.value == other.value


_STRUCTURES: weakref.WeakKeyDictionary[Jaxpr, Key] = weakref.WeakKeyDictionary()
_CUSTOM = (core.primitives.custom_jvp_call_p, core.primitives.custom_vjp_call_p)


def structure(jaxpr: Jaxpr) -> Key:
    """Equal for two traces that compute the same values from the same operands."""
    jaxpr = opened(jaxpr)
    if jaxpr in _STRUCTURES:
        return _STRUCTURES[jaxpr]
    numbers: dict[Any, int] = {}

    def define(variables: Sequence[Any]) -> Hashable:
        numbers.update({v: len(numbers) + i for i, v in enumerate(variables)})
        return tuple(v.aval for v in variables)

    def use(atoms: Sequence[Any]) -> Hashable:
        return tuple(
            (a.aval, _array(a.val)) if isinstance(a, core.Literal) else numbers[a]
            for a in atoms
        )

    parts = [define([*jaxpr.constvars, *jaxpr.invars])]
    for eqn in jaxpr.eqns:
        # A custom rule is a new closure in each trace, and changes no value.
        names = ["call_jaxpr"] if eqn.primitive in _CUSTOM else eqn.params
        params = tuple((name, parameter(eqn.params[name])) for name in names)
        parts += eqn.primitive, params, eqn.ctx, use(eqn.invars), define(eqn.outvars)
    key = _STRUCTURES[jaxpr] = Key((*parts, use(jaxpr.outvars)))
    return key


def parameter(value: Any) -> Any:
    """A stand-in for an equation's parameter, in which jaxprs compare by content."""
    if is_jaxpr(value):
        return structure(value), *map(_array, constants(value))
    return tuple(map(parameter, value)) if isinstance(value, tuple) else value


def _array(value: Any) -> Hashable:
    if isinstance(value, jax.Array | jax.Ref):
        return Key(id(value), value)
    return np.asarray(value).tobytes()  # NumPy arrays can change in place.
