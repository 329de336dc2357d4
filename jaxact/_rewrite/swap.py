"""Replace the activations of a model."""

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from rich.console import Group, RenderableType
from rich.text import Text

from jaxact._core.configured import BuiltIn
from jaxact._core.definition import definition_of
from jaxact._core.naming import name_of, title
from jaxact._jaxpr import calls, places
from jaxact._jaxpr.flat import Op, Value
from jaxact._lookup import find
from jaxact._probe.target import Target, lookup
from jaxact._render import Report, table
from jaxact._rewrite.keys import check_keys, choose
from jaxact._rewrite.layers import Layer, Row, Skipped, Survey, summary
from jaxact._rewrite.model import Transformed, trace
from jaxact._rewrite.rewriter import Edit, Frame, Rewriter

# The layer's own jaxact function with its own parameters, which a plan holds as this.
_TWIN = object()


class Change(NamedTuple):
    """What `swap` does to one layer.

    Attributes:
        key: The layer's number and name, such as "3_tanh".
        place: The file and line of your code that calls it.
        scope: Its module's path, as in a `LayerReport`.
        replacement: What takes its place, or "" if it stays.
        reason: Why it stays, or "".
    """

    key: str
    place: str
    scope: str
    replacement: str
    reason: str


@dataclasses.dataclass(frozen=True, repr=False)
class Changes(Report):
    """What `swap` does to a model. It prints as a table.

    Attributes:
        layers: A `Change` for each layer, whether it is replaced or not.
        skipped: The reason and the place of each non-linear function that is no layer.
    """

    layers: tuple[Change, ...]
    skipped: tuple[Skipped, ...]

    def __rich__(self) -> RenderableType:
        rows = table("layer", "place", "becomes")
        for key, place, scope, replacement, reason in self.layers:
            where = f"{os.path.basename(place)} {scope}".strip()
            rows.add_row(*map(Text, (key, where, replacement or f"(stays: {reason})")))
        return Group(rows, *(Text(f"\n{note}") for note in summary(self.skipped)))


class Swapped(Transformed):
    """What `swap` returns. Call it as you would the model."""

    tool = "swap"

    def __init__(
        self, model: Callable[..., Any], replacements: Mapping[str, Target] | None
    ) -> None:
        super().__init__(model)
        self._replacements = replacements

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(args, kwargs)[0]

    def changes(self, /, *args: Any, **kwargs: Any) -> Changes:
        """What a call with these arguments replaces, and where. It runs nothing."""
        call = trace(self.__wrapped__, args, kwargs, undoes_all=True)
        survey = Survey(call.jaxpr, call.known)
        plan, layers = self._plan(survey), []
        for row in survey.rows:
            place = places.place(survey.nested(row.layer.found.path))
            new, reason = "", ""
            if row in plan:
                new = _title(row.layer, plan[row])
            elif self._replacements is None:
                reason = obstacle(row.layer) or "it is jaxact's own"
            else:
                reason = "no key asks for a change"
            layers.append(Change(row.key, place, survey.scope(row.layer), new, reason))
        return Changes(tuple(layers), survey.left_out())

    def _plan(self, survey: Survey) -> dict[Row, Any]:
        """The function that takes the place of each row that changes."""
        if self._replacements is None:
            plan = {r: _TWIN for r in survey.rows if not obstacle(r.layer)}
        else:
            plan = {}
            for row, key in choose("swap", survey, [*self._replacements]).items():
                plan[row] = _resolve(row.layer, self._replacements[key])
                if reason := obstacle(row.layer, plan[row]):
                    at = places.at(survey.nested(row.layer.found.path))
                    raise ValueError(
                        f"swap: {key!r} selects {row.key}{at}, which must stay "
                        f"because {reason}. Leave it out, or edit it in the model."
                    )
        return {
            row: new
            for row, new in plan.items()
            if row.layer.found.formula or new is not _TWIN  # jaxact's is its own twin.
        }

    def _run(self, survey: Survey, operands: list[Any], mask: Any) -> tuple[Any, Any]:
        by_layer: dict[Layer, dict[tuple[int, ...], Any]] = {}
        for row, new in self._plan(survey).items():
            by_layer.setdefault(row.layer, {})[row.iteration] = new
        edits = dict(_edit(layer, steps) for layer, steps in by_layer.items())
        return Rewriter(survey.flat, edits).run(operands)


def swap(
    model: Callable[..., Any], replacements: Mapping[str, Target] | None = None, /
) -> Swapped:
    """The model with other activations, as if you had edited its code.

    The result is a pure function with the model's arguments. Its method `changes` takes
    the same arguments, and lists what is replaced.

    Args:
        model: Any function that `jax.jit` can trace, a module, or a module's method. It
            must not update its state in place.
        replacements: For an activation's name, a scope such as "encoder/mlp", or a
            layer's key such as "3_tanh", the function to put there, or its name.
            By default each activation that jaxact has becomes jaxact's own.

    >>> def model(x):
    ...     return jnp.maximum(x, 0)
    >>> print(jaxact.swap(model, {"relu": "hard_tanh"})(jnp.array([-2.0, 0.5])))
    [-1.   0.5]
    """
    if replacements is None:
        return Swapped(model, None)
    if not isinstance(replacements, Mapping):
        raise TypeError(
            "swap: `replacements` must be a dict such as {'relu': 'gelu'}, got a "
            f"{type(replacements).__name__}. Pass the model's arguments to the "
            "function that swap returns."
        )
    check_keys("swap", replacements)
    for new in replacements.values():
        find(new) if isinstance(new, str) else lookup(new)  # They refuse a mistake.
    return Swapped(model, dict(replacements))


def _resolve(layer: Layer, new: Target) -> Any:
    """A layer's own name stands for its twin, so that its parameters are kept."""
    return (
        _TWIN
        if isinstance(new, str) and new in (layer.name, layer.found.name)
        else lookup(new)
    )


def _is_gated(new: Any) -> bool:
    definition = definition_of(getattr(new, "func", new))
    return definition is not None and len(definition.inputs) == 2


def _up(layer: Layer) -> Value | None:
    """The array that a gated unit scales."""
    if layer.found.is_gated:
        return layer.found.last.inputs[2]
    others = (v for v in layer.last.inputs if v is not layer.found.y)
    return next(others) if layer.gate else None


def obstacle(layer: Layer, new: Any = _TWIN) -> str:
    """Why a layer cannot be replaced by this, or ""."""
    found = layer.found
    if new is _TWIN and found.formula is None:
        return ""
    if any(calls.has_rule(op.eqn) for op in layer.nests):
        return "it is inside a custom derivative"
    if new is not _TWIN:
        lacks_gate = _is_gated(new) and _up(layer) is None
        return f"{name_of(new)} is gated, and it is not" if lacks_gate else ""
    if found.match is None:
        return "jaxact has no function with its values and slopes"
    if not found.match.is_twin:
        return f"its parameters are not those of jaxact.{found.name}"
    return ""


def _title(layer: Layer, new: Any) -> str:
    if new is _TWIN and (match := layer.found.match):
        learned = f"{match.name}({match.learned[0]}=learned)" if match.learned else ""
        return f"jaxact.{learned or match.function}"
    is_ours = isinstance(getattr(new, "func", new), BuiltIn)
    return f"jaxact.{title(new)}" if is_ours else title(new)


def _edit(layer: Layer, steps: Mapping[tuple[int, ...], Any]) -> tuple[Op, Edit]:
    """`steps` gives the replacement for some steps of the scans over layers."""
    functions = [*{id(new): new for new in steps.values()}.values()]
    # For each step, the index of its function. The last index stands for the old one.
    which = np.full(layer.depth, len(functions), np.int32)
    for iteration, new in steps.items():
        which[iteration] = [*map(id, functions)].index(id(new))
    if len(steps) < which.size:
        functions.append(None)

    found, up = layer.found, _up(layer)
    is_product = layer.gate is not None and any(map(_is_gated, functions))
    op = layer.last if is_product else found.last
    needs = [*found.formula.operands] if found.formula else [found.x]
    if found.formula is None and functions[-1] is None:
        needs.append(found.last.inputs[0])
    if up and (is_product or op is layer.last):
        needs.append(up)

    def run(frame: Frame) -> Any:
        def apply(new: Any) -> Array:
            y = (
                _gated(layer, new, frame)
                if _is_gated(new)
                else _unit(layer, new, frame)
            )
            if is_product and up and not _is_gated(new):
                y = y * frame.values[up]
            return _fitted(y, op.outputs[0])

        branches = [functools.partial(apply, new) for new in functions]
        if len(branches) == 1:
            return branches[0]()
        step = tuple(frame.steps[scan] for scan in layer.stacks)
        return lax.switch(jnp.asarray(which)[step], branches)

    return op, Edit(needs, run, replaces=True)


def _input(layer: Layer, frame: Frame) -> Array:
    """In the layout of the activation's output."""
    x, formula = jnp.asarray(frame.values[layer.found.x]), layer.found.formula
    return jnp.transpose(x, formula.order) if formula else x


def _gated(layer: Layer, new: Any, frame: Frame) -> Array:
    up: Any = _up(layer)
    y: Array = new(_input(layer, frame), frame.values[up])
    return y


def _unit(layer: Layer, new: Any, frame: Frame) -> Array:
    """What takes the place of the activation alone. None stands for the old one."""
    found, values, x = layer.found, frame.values, _input(layer, frame)
    if new is None and found.formula is None:
        return jnp.asarray(values[found.last.inputs[0]])
    if new is None and found.formula:
        old = found.formula.as_written(values, values[found.x])
        return jnp.transpose(old, found.formula.order)
    if new is _TWIN and found.formula and found.match:
        return found.match.twin(x, *(values[v] for v in found.formula.parameters))
    y = new(x)
    if getattr(y, "shape", None) != x.shape:
        raise ValueError(
            f"swap: {name_of(new)} must keep its input's shape {x.shape}, "
            f"got {getattr(y, 'shape', type(y).__name__)}."
        )
    up = _up(layer)
    return jnp.asarray(y * values[up] if up and layer.gate is None else y)


def _fitted(y: Array, old: Value) -> Array:
    """The rest of the program was traced for the old shape and dtype."""
    y = y if y.dtype == old.dtype else y.astype(old.dtype)
    return y if y.shape == old.shape else jnp.broadcast_to(y, old.shape)
