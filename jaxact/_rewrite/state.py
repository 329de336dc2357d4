"""Undo what tracing does to a model that keeps its state in plain Python objects."""

import contextlib
import types
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxact._core.configured import BuiltIn
from jaxact._core.definition import definition_of
from jaxact._jaxpr import places

_LONGEST = 10_000  # A longer list or dict is a data set or a vocabulary, and no state.
_CLOSED = type, types.ModuleType, str, int, float, np.ndarray, jax.Array, types.NoneType
_FUNCTIONS = types.FunctionType, types.MethodType


@contextlib.contextmanager
def kept(roots: list[Any], undoes_all: bool) -> Iterator[list[str]]:
    """Put back the attributes of every object that `roots` lead to.

    Keras assigns its batch statistics and seeds in place, and so may any class. If a
    tracer was left behind, all is put back, and the list that this yields says so.
    Otherwise only `undoes_all` puts anything back, and not a list or a dict that no
    object holds, since a variable that cannot be put back may say that it is filled.
    """
    items = list(_reachable(roots, set()))
    before = [
        (holder, holder.copy())
        for holder in items
        if isinstance(holder, dict | list | set)
    ]
    leaked: list[str] = []
    try:
        yield leaked
    finally:
        changed = [(now, then) for now, then in before if not _same(now, then)]
        old = {*map(id, items)} | {
            id(v) for _, then in changed for v in _contents(then)
        }
        new = _reachable([item for now, _ in changed for item in _contents(now)], old)
        if any(isinstance(item, jax.core.Tracer) for item in new):
            leaked.append("an array")
        elif changed and undoes_all:
            functions = {id(item) for item in items if isinstance(item, _FUNCTIONS)}
            objects = [i for i in items if not isinstance(i, dict | list | set | tuple)]
            held = {*map(id, _reachable(objects, functions))}
            changed = [(now, then) for now, then in changed if id(now) in held]
        else:
            changed = []
        for now, then in changed:
            # The base class's methods, since a framework's lists track each change.
            base: Any = next(t for t in (dict, list, set) if isinstance(now, t))
            base.clear(now)
            getattr(base, "extend" if base is list else "update")(now, then)


def detached(operand: Any) -> Any:
    """A copy, if it is an operand that a program can assign to as it runs."""
    if isinstance(operand, jax.Ref):
        return jax.new_ref(operand[...])
    if type(operand).__name__ != "HijaxVariable":
        return operand
    clone = object.__new__(type(operand))  # Flax's own copy would be a plain variable.
    for slot in type(operand).__slots__:
        object.__setattr__(clone, slot, object.__getattribute__(operand, slot))
    return clone


def _same(now: Any, then: Any) -> bool:
    return [*map(id, _contents(now))] == [*map(id, _contents(then))]


def _reachable(roots: Any, seen: set[int]) -> Iterator[Any]:
    waiting = list(roots)
    while waiting:
        if id(item := waiting.pop()) not in seen:
            seen.add(id(item))
            if not isinstance(item, dict | list | set | tuple) or len(item) <= _LONGEST:
                yield item
                waiting += _contents(item)


def _contents(item: Any) -> list[Any]:
    if isinstance(item, dict | list | set | tuple):
        return list(item.values() if isinstance(item, dict) else item)
    if isinstance(item, (*_CLOSED, BuiltIn)):
        return []
    if isinstance(item, types.MethodType):
        return [item.__self__, item.__func__]
    if isinstance(item, types.FunctionType):
        return [] if definition_of(item) else _closed_over(item)
    with contextlib.suppress(AttributeError):  # getattr could run an object's own code.
        return [object.__getattribute__(item, "__dict__")]
    return []


def _closed_over(fn: types.FunctionType) -> list[Any]:
    """Its defaults and free variables, and the globals that the user's code names."""
    found = [*(fn.__defaults__ or ())]
    for cell in fn.__closure__ or ():
        with contextlib.suppress(ValueError):  # A cell may be empty.
            found.append(cell.cell_contents)
    if places.package(fn.__code__.co_filename) == places.YOURS:
        found += map(fn.__globals__.get, fn.__code__.co_names)
    return found
