"""Tell whether two traces compute the same thing."""

import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import jax
import numpy as np

from jaxact._jaxpr.programs import (
    CUSTOM,
    HIGH,
    Equation,
    Jaxpr,
    bodies,
    constants,
    is_jaxpr,
    is_literal,
    kind,
    opened,
)


class Key:
    """A value whose hash is computed once, and an object that it stands for."""

    def __init__(self, value: Hashable, alive: Any = None) -> None:
        self.value, self.alive, self.hash = value, alive, hash(value)

    def __hash__(self) -> int:
        return self.hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Key) and self.value == other.value


_STRUCTURES: weakref.WeakKeyDictionary[Jaxpr, Key] = weakref.WeakKeyDictionary()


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
            (a.aval, _array(a.val)) if is_literal(a) else numbers[a] for a in atoms
        )

    parts = [define([*jaxpr.constvars, *jaxpr.invars])]
    for eqn in jaxpr.eqns:
        parts += operation(eqn), eqn.ctx, use(eqn.invars), define(eqn.outvars)
    key = _STRUCTURES[jaxpr] = Key((*parts, use(jaxpr.outvars)))
    return key


def operation(eqn: Equation) -> Hashable:
    """Equal for two equations that compute the same from the same operands."""
    # A custom rule is a new closure in each trace, and changes no value.
    if kind(eqn) in (*CUSTOM, HIGH) and bodies(eqn):
        return eqn.primitive, fingerprint(*bodies(eqn))
    return eqn.primitive, *((n, fingerprint(v)) for n, v in eqn.params.items())


def fingerprint(value: Any) -> Any:
    """A stand-in for a jaxpr and its constants, or for an equation's parameter."""
    if is_jaxpr(value):
        return structure(value), *map(_array, constants(value))
    return tuple(map(fingerprint, value)) if isinstance(value, tuple) else value


def _array(value: Any) -> Hashable:
    if isinstance(value, jax.Array | jax.Ref):
        return Key(id(value), value)
    return np.asarray(value).tobytes()  # NumPy arrays can change in place.
