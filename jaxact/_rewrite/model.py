"""Trace a model as it is now, and make a function that runs an edited version of it."""

import abc
import functools
import operator
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, NoReturn, Self

import jax
import numpy as np

from jaxact._core.activation import watcher
from jaxact._core.naming import name_of
from jaxact._jaxpr import calls, programs
from jaxact._jaxpr.fingerprint import structure
from jaxact._jaxpr.programs import Jaxpr
from jaxact._rewrite import state
from jaxact._rewrite.hints import DATA, UNKNOWN, default_hint, hint_of, positional_names
from jaxact._rewrite.layers import Operand, Survey
from jaxact._rewrite.watch import Reader, Watch

_RECIPE = (
    "Give it a function that takes the state as an argument and returns the new state. "
    "In NNX that uses nnx.split and nnx.merge, in Linen `apply(..., mutable=...)`, and "
    "in Keras `model.stateless_call`."
)


class Trace(NamedTuple):
    """One call of a model.

    Attributes:
        operands: Every array that it reads: closed over first, then passed.
        known: What their names and places tell.
        result: Makes the model's result from the jaxpr's.
        updated: What the call tried to change in place, or "". It has been put back.
    """

    jaxpr: Jaxpr
    operands: list[Any]
    known: tuple[Operand, ...]
    result: Callable[[list[Any]], Any]
    updated: str


class _Arrays:
    """The arrays in a pytree, apart from its other leaves."""

    def __init__(self, tree: Any, is_array: Callable[[Any], bool]) -> None:
        self.tree: Any
        pairs, self.tree = jax.tree.flatten_with_path(tree)
        self.positions = [n for n, (_, leaf) in enumerate(pairs) if is_array(leaf)]
        self.paths = [pairs[n][0] for n in self.positions]
        self.arrays = [pairs[n][1] for n in self.positions]
        self.others = [None if is_array(leaf) else leaf for _, leaf in pairs]

    def around(self, arrays: list[Any]) -> Any:
        """The pytree with these arrays in place of its own."""
        new = dict(zip(self.positions, arrays, strict=True))
        return self.tree.unflatten([new.get(*pair) for pair in enumerate(self.others)])


def trace(
    model: Any,
    args: Any,
    kwargs: Any,
    read: Reader | None = None,
    mask: tuple[int, ...] | None = None,
    undoes_all: bool = False,
) -> Trace:
    """Trace `model(*args, **kwargs)` in its arrays.

    Args:
        read: What the markers of jaxact's own activations are to hold.
        mask: The shape of `example_mask`.
        undoes_all: Whether to put back changes that involve no array, such as a count.
    """
    given = _Arrays((_as_tree(model), args, kwargs), _is_array)
    results: list[_Arrays] = []
    updated: list[str] = []
    assigned: dict[int, Any] = {}

    def traced_model(arrays: list[Any]) -> list[Any]:
        # Modules are rebuilt around the tracers, so the model updates only a copy.
        f, args, kwargs = copy = given.around(arrays)
        try:
            returned = f(*args, **kwargs)
        except Exception as error:
            if type(error).__name__ != "TraceContextError":
                raise
            raise ValueError(
                "The model updates an NNX module that it closes over, which jaxact "
                "cannot copy. Pass the module as an argument, as in "
                "diagnose(lambda module, x: module(x), module, x)."
            ) from error
        after = _Arrays(copy, _is_array)
        if after.tree != given.tree or any(
            map(operator.is_not, after.others, given.others)
        ):
            updated.append("an attribute")
        elif not undoes_all:
            pairs = enumerate(zip(arrays, after.arrays, strict=True))
            assigned.update({n: new for n, (old, new) in pairs if new is not old})
        results.append(_Arrays(returned, lambda leaf: isinstance(leaf, jax.Array)))
        return [*results[0].arrays, *assigned.values()]

    # A tool around this one may need more from the markers.
    outer = watcher.value.read if isinstance(watcher.value, Watch) else None
    with (
        state.kept(given.others, undoes_all) as leaked,
        watcher(Watch(read or outer)),
        jax.disable_jit(False),
    ):
        jaxpr = jax.make_jaxpr(traced_model)(given.arrays)
    count, results[0].arrays = len(results[0].arrays), []  # Their trace has ended.
    # NNX's own transformations assign each array again, even if they only pass it on.
    for n, source in zip(
        assigned, calls.sources(jaxpr)[count:] if assigned else (), strict=True
    ):
        if source != n:
            updated.append(f"`{_name(given.paths[n])}`")
    assigned.clear()

    def result(outputs: list[Any]) -> Any:
        return results[0].around(outputs[:count])

    known = (Operand(),) * len(jaxpr.consts) + _describe(model, given, mask)
    operands = [*jaxpr.consts, *given.arrays]
    return Trace(jaxpr, operands, known, result, [*updated, *leaked, ""][0])


def _is_array(leaf: Any) -> bool:
    is_numpy = isinstance(leaf, np.ndarray) and leaf.dtype.kind not in "OSUMm"
    return is_numpy or isinstance(leaf, jax.Array | jax.Ref)


def _as_tree(model: Any) -> Any:
    """Expose the module behind a method or a partial, so that it too is copied."""
    if type(model) is functools.partial:
        parts = _as_tree(model.func), model.args, model.keywords
        return jax.tree_util.Partial(
            lambda p, *a, **k: p[0](*p[1], *a, **p[2] | k), parts
        )
    if hasattr(model, "__func__") and hasattr(model, "__self__"):
        return jax.tree_util.Partial(model.__func__, model.__self__)
    return model


def _name(path: Any) -> str:
    """An array's name, from its path in (model, args, kwargs)."""
    is_argument = path[0].idx > 0
    keys = path[2:] if is_argument else path[1:]
    text = jax.tree_util.keystr(keys, simple=True, separator="/").removesuffix("/value")
    # A method's module comes after the indices that `_as_tree` adds.
    return text if is_argument else text.lstrip("0123456789/")


def _describe(
    model: Any, given: _Arrays, mask: tuple[int, ...] | None
) -> tuple[Operand, ...]:
    """From each array's path in (model, args, kwargs), whether it is likely data."""
    alone = [path[0].idx > 0 and len(path) == 2 for path in given.paths]
    known, positional, default = [], positional_names(model), default_hint(model)
    any_alone = any(alone)
    for path, array, is_alone in zip(given.paths, given.arrays, alone, strict=True):
        is_argument, text = path[0].idx > 0, _name(path)
        fits = mask is not None and array.shape[: len(mask)] == mask
        takes_mask = fits and (is_alone if any_alone else is_argument)
        module = text.rpartition("/")[0]
        module = "" if module.isdigit() else module
        hint = hint_of(reversed(text.split("/")))
        if is_argument:
            name = positional.get(path[1].idx, "") if path[0].idx == 1 else path[1].key
            hint = hint_of([name]) or hint or (UNKNOWN if is_alone else default)
        elif hint == DATA:  # A module may well call a part of itself `features`.
            hint = UNKNOWN
        masked = len(mask) if mask and takes_mask else 0
        known.append(Operand(module, is_alone, masked, hint))
    return tuple(known)


def check_callable(tool: str, model: Any, usage: str) -> None:
    if not callable(model):
        raise TypeError(
            f"{tool}: `model` must be callable, got a {type(model).__name__}. Pass the "
            f"function first and then its arguments: {usage}."
        )


class Transformed(abc.ABC):
    """A model with edits. It is a pytree, so that another tool sees its parts."""

    tool: str
    read: Reader | None = None

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    def __init__(self, model: Callable[..., Any]) -> None:
        check_callable(self.tool, model, f"{self.tool}(model)(params, x)")
        self.__wrapped__, self.__name__ = model, f"{self.tool}({name_of(model)})"
        self._compiled: dict[Hashable, Any] = {}

    def _flatten(self) -> tuple[list[Any], Self]:
        return [_as_tree(self.__wrapped__)], vars(self).get("_original", self)

    @classmethod
    def _unflatten(cls, original: Self, children: Any) -> Self:
        new = object.__new__(cls)
        vars(new).update(vars(original), __wrapped__=children[0], _original=original)
        return new

    @abc.abstractmethod
    def _run(self, survey: Survey, operands: list[Any], mask: Any) -> tuple[Any, Any]:
        """The results of the edited program, and what it has found."""

    def _call(self, args: Any, kwargs: Any, mask: Any = None) -> tuple[Any, Any]:
        shape = None if mask is None else mask.shape
        call = trace(self.__wrapped__, args, kwargs, self.read, shape)
        if call.updated:
            self._refuse(call.updated)
        jaxpr, known = call.jaxpr, call.known

        def run(operands: list[Any], mask: Any) -> tuple[Any, Any]:
            return self._run(Survey(jaxpr, known), operands, mask)

        # A compiled model stays compiled. JAX reuses its body only while that is valid.
        eqns = programs.opened(jaxpr).eqns
        if [*map(programs.kind, eqns)] == ["jit"] and not jaxpr.consts:
            key = id(*programs.bodies(eqns[0])), structure(jaxpr), known
            run = self._compiled.setdefault(key, jax.jit(run))
        outputs, found = run(call.operands, mask)
        return call.result(outputs), found

    def _refuse(self, updated: str) -> NoReturn:
        raise ValueError(
            f"{self.tool}: the model updates {updated} in place, and that update would "
            f"be lost. {_RECIPE}"
        )
