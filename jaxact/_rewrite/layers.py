"""List a program's layers with their units, and number them in the order they run."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxact._jaxpr import calls, places, programs
from jaxact._jaxpr.flat import Flat, Op, Path, Value, Values, flatten, follow
from jaxact._jaxpr.programs import Equation, Jaxpr
from jaxact._rewrite import operations as ops
from jaxact._rewrite.axes import Axes, Axis, is_units
from jaxact._rewrite.functions import FORMULA, Found, excuse, functions, gate_of
from jaxact._rewrite.hints import UNKNOWN
from jaxact._rewrite.origins import Origins
from jaxact._rewrite.regions import Regions
from jaxact._rewrite.rewriter import can_rebuild
from jaxact._rewrite.slopes import custom_rules
from jaxact._rewrite.watch import refuse_derivative
from jaxact._rewrite.weights import Origin

GATED = {"silu": "swiglu", "gelu": "geglu", "relu": "reglu", "sigmoid": "glu"}
_OPAQUE = ("call_exported", "pure_callback", "io_callback")


class Operand(NamedTuple):
    """What is known of one of the model's arrays before it runs.

    Attributes:
        masked: How many of its first axes `example_mask` runs along.
    """

    module: str = ""
    given: bool = False
    masked: int = 0
    hint: int = UNKNOWN


@dataclasses.dataclass(frozen=True, eq=False)
class Layer:
    """One activation in the program's text.

    Attributes:
        gate: The multiplication that makes it a gated unit.
        units: The positions of the axes that are known to count units, if any.
        nests: The loops, branches and calls around it, outermost first.
        stacks: Those of the scans that have a layer of its own at each step.
    """

    found: Found
    gate: Op | None
    units: tuple[int, ...]
    nests: tuple[Op, ...]
    stacks: tuple[Op, ...]

    @property
    def name(self) -> str:
        own = self.found.name
        return GATED.get(own, own) if self.gate else own

    @property
    def last(self) -> Op:
        """The operation that gives its output, which for a gate is the product."""
        return self.gate or self.found.last

    @property
    def source(self) -> Value:
        """The array whose shape and axes are the layer's."""
        return self.found.x if self.found.formula else self.found.y

    @property
    def depth(self) -> list[int]:
        """The length of each scan over layers."""
        return [programs.read_scan(scan.eqn).length for scan in self.stacks]

    def arrays(self, values: Values) -> tuple[Array, Array]:
        """Its input and its output, both laid out as `source`."""
        x, y = (jnp.asarray(values[v]) for v in (self.found.x, self.last.outputs[0]))
        if self.found.formula:
            return x, self.found.formula.like_x(y)
        return spread(x, y), y


class Row(NamedTuple):
    """A layer at one step of each scan over layers. Its `key` is like "3_tanh"."""

    key: str
    layer: Layer
    iteration: tuple[int, ...]


class Skipped(NamedTuple):
    """A non-linear function that is no layer: what it is a part of, and where."""

    reason: str
    place: str


def summary(skipped: Sequence[Skipped]) -> list[str]:
    """A sentence that counts them, if there are any."""
    counts = collections.Counter(reason for reason, _ in skipped)
    listed = ", ".join(f"{reason} ({n})" for reason, n in counts.items())
    return [f"Non-linear, but not counted as layers: {listed}."] if counts else []


def spread(array: Array, like: Array) -> Array:
    """Unlike `broadcast_to`, a sum gives it the sharding of `like` too."""
    if array.shape == like.shape:
        return array
    return array + jnp.zeros_like(like, array.dtype)


class Survey:
    """The layers of a traced model.

    Attributes:
        rows: In the order in which they run. Those of every branch are counted, so a
            layer's key does not depend on the data.
        skipped: For each non-linear function that is no layer, what it is and where.
        parts: Those of them that take one array, each with the nests around it.
        combining: In the same way the operations on several arrays, and the divisions.
    """

    def __init__(self, jaxpr: Jaxpr, operands: Sequence[Operand]) -> None:
        self.jaxpr, self.rules = jaxpr, custom_rules(jaxpr)
        self.flat = flatten(jaxpr, ops.is_whole, calls.is_plain, ops.equations)
        self.origins = Origins()
        self.origins.follow(self.flat, [*map(_origin, self.flat.inputs, operands)])
        self.skipped: list[tuple[str, Path]] = []
        self.parts: list[tuple[Found, tuple[Op, ...]]] = []
        self.combining: list[tuple[Op, tuple[Op, ...]]] = []
        self.layers = list(self._search(self.flat, ()))
        runs = [
            (layer, iteration)
            for layer in self.layers
            for iteration in itertools.product(*map(range, layer.depth))
        ]
        self.rows = [
            Row(f"{n}_{layer.name}", layer, iteration)
            for n, (layer, iteration) in enumerate(sorted(runs, key=_position))
        ]

    def nested(self, path: Path) -> list[Equation]:
        return [*follow(self.jaxpr, path)]

    def unit_axes(self, layer: Layer, units: Sequence[int] = ()) -> list[Axis]:
        """What is known of these axes of a layer, by default of its own units."""
        axes = self.origins[layer.source].axes or (None,)
        return [_as_units(axes[n] or Axis()) for n in units or layer.units or [-1]]

    def scope(self, layer: Layer, jaxpr: Jaxpr | None = None) -> str:
        """Its named scopes in this trace or an equal one, or its weights' module."""
        nested = [*follow(jaxpr or self.jaxpr, layer.found.path)]
        newest = max(self.unit_axes(layer), key=lambda axis: axis.age)
        return places.scope(nested) or newest.module

    def left_out(self, jaxpr: Jaxpr | None = None) -> tuple[Skipped, ...]:
        """`skipped`, with the places in this trace or an equal one."""
        return tuple(
            Skipped(reason, places.place([*follow(jaxpr or self.jaxpr, path)]))
            for reason, path in self.skipped
        )

    def _search(self, flat: Flat, nests: tuple[Op, ...]) -> Iterator[Layer]:
        regions = Regions(flat, self.origins, self.rules)
        is_open = all(map(can_rebuild, nests))
        divisions = (
            op
            for op in flat.ops
            if op.kind == "div"
            and ops.is_float(op.outputs[0])
            and not self.origins[op.inputs[1]].is_blank
        )
        if is_open:
            self.combining += [(op, nests) for op in (*regions.combining, *divisions)]
        for found in functions(flat, regions):
            if reason := excuse(found, regions):
                self.skipped.append((reason, found.path))
                if is_open:
                    self.parts.append((found, nests))
            else:
                yield self._layer(found, gate_of(found, regions), nests)
        for op in regions.combining:
            if ops.is_float(op.outputs[0]) and not self.origins[op.outputs[0]].pooled:
                self.skipped.append(("function of several arrays", op.path))
        for op in flat.ops:
            if op.kind in _OPAQUE and op.outputs and _takes_arrays(op):
                self._opaque(op)
            if op.kind in ops.KERNELS:
                self.skipped.append(("Pallas kernel", op.path))
            if op.bodies:
                yield from self._inside(op, nests)

    def _opaque(self, op: Op) -> None:
        # Equinox raises its errors through callbacks, so each diffrax solver has some.
        if places.author(self.nested(op.path)) != "equinox":
            raise NotImplementedError(
                f"jaxact cannot see into the {op.kind}{self._at(op)}, which may run "
                "activations. Work on the parts before and after it."
            )
        self.skipped.append(("callback of Equinox", op.path))

    def _inside(self, op: Op, nests: tuple[Op, ...]) -> list[Layer]:
        layers = [v for body in op.bodies for v in self._search(body, (*nests, op))]
        if can_rebuild(op):
            return layers
        if any(layer.name != FORMULA for layer in layers):
            raise NotImplementedError(
                f"jaxact cannot reach the activations inside the {op.kind}"
                f"{self._at(op)}. Work on the function that it wraps."
            )
        self.skipped += [(f"formula in a {op.kind}", v.found.path) for v in layers]
        return []

    def _at(self, op: Op) -> str:
        return places.at(self.nested(op.path))

    def _layer(self, found: Found, gate: Op | None, nests: tuple[Op, ...]) -> Layer:
        nested = self.nested(found.path)
        if any(map(programs.is_differentiated, nested)):
            refuse_derivative(found.name)
        layer = Layer(found, gate, (), nests, ())
        is_mapped = any(map(programs.is_mapped, nested))
        units = self._units(self.origins[layer.source].axes, is_mapped)
        layer = dataclasses.replace(layer, units=units)
        scans = (op for op in nests if op.kind == "scan")
        stacks = tuple(op for op in scans if self._is_over_layers(op, layer))
        return dataclasses.replace(layer, stacks=stacks)

    def _units(self, axes: Axes, is_mapped: bool) -> tuple[int, ...]:
        """The axes that weights made, or else that weights read. There may be none."""
        made = tuple(n for n, axis in enumerate(axes) if is_units(axis))
        read = tuple(n for n, axis in enumerate(axes) if axis and axis.read_as)
        are_guesses = all(
            a.guessed and not a.read_as for a in axes if a and is_units(a)
        )
        if read and are_guesses:
            return read
        if made or read or not (is_mapped and axes):
            return made or read
        # vmap has an order of its own, so the model's result tells the last axis.
        for result in (self.origins[value].axes for value in self.flat.outputs):
            if len(result) == len(axes) and set(result) == set(axes):
                return (axes.index(result[-1]),)
        return ()

    def _is_over_layers(self, scan: Op, layer: Layer) -> bool:
        """Whether each step has units of its own. Steps in time share their weights."""
        axes = self.unit_axes(layer)
        if any(map(is_units, axes)):
            return any(scan in axis.along for axis in axes)
        scanned = programs.read_scan(scan.eqn).operands(scan.inputs)[2]
        origins = (self.origins[value] for value in scanned)
        return not any(o.is_data and not o.is_parameter for o in origins)


def _origin(value: Value, known: Operand) -> Origin:
    axes = tuple(
        Axis(mask_axis=n if n < known.masked else None) for n in range(len(value.shape))
    )
    if ops.is_key(value):  # Noise is no data.
        return Origin(axes)
    return Origin(axes, frozenset([value]), known.module, known.given, known.hint)


def _takes_arrays(op: Op) -> bool:
    return any(ops.is_float(value) and value.shape for value in op.inputs)


def _as_units(axis: Axis) -> Axis:
    return axis if is_units(axis) else axis.read_as or axis


def _position(run: tuple[Layer, tuple[int, ...]]) -> list[int]:
    """The layer's path, with each step's turn in place of its scan's one body."""
    layer, iteration = run
    position = [*layer.last.path]
    for scan, step in zip(layer.stacks, iteration, strict=True):
        is_reversed = programs.read_scan(scan.eqn).reverse
        position[len(scan.path)] = -step if is_reversed else step
    return position
