"""From a jaxpr to the formula that it computes over the real numbers.

An array becomes a NumPy array of nodes, with one entry along each axis of the input.
Rounding between floats is left out, and so are custom derivatives. JAX itself works out
where entries move to, and what an operation makes of booleans and integers.
"""

import functools
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.ad_checkpoint import checkpoint_name

from jaxact._exact import rules
from jaxact._exact.constants import require_sound_constants
from jaxact._exact.nodes import ONE, ZERO, Node, NotElementwise, constant
from jaxact._exact.nodes import NoRule as NoRule
from jaxact._exact.rules import JAX_FUNCTIONS as JAX_FUNCTIONS
from jaxact._exact.trees import cases, where
from jaxact._jaxpr import elementwise, positions, programs
from jaxact._jaxpr.positions import at_one_position
from jaxact._jaxpr.programs import Equation, Jaxpr

Nodes = np.ndarray
Cast = Callable[[Node, np.dtype], Node]  # What rounding to a narrower float gives.
MAX_OPERATIONS = 10_000  # An activation has some tens, and a spline some hundreds.
_TOO_LONG = f"a formula of over {MAX_OPERATIONS:,} operations"
_MARK = "no rule for "

# The primitive that each folds with, and the result for no entries.
_FOLDS = {
    "reduce_sum": ("add", 0.0),
    "reduce_prod": ("mul", 1.0),
    "reduce_max": ("max", -math.inf),
    "reduce_min": ("min", math.inf),
}
_LOGIC: dict[str, Callable[..., Node]] = {
    "and": lambda a, b: where(a, b, ZERO),
    "or": lambda a, b: where(a, ONE, b),
    "not": lambda a: where(a, ZERO, ONE),
}
# The result of each depends on its operands and on nothing else.
_PURE = {
    *("dot_general", "iota"),
    *(elementwise.ELEMENTWISE | positions.REDUCTIONS | positions.CUMULATIVE),
}


def with_no_rule(x: Array, words: str) -> Array:
    """Mark an array in a trace, so that a formula which needs it is refused."""
    marked: Array = checkpoint_name(x, _MARK + words)
    return marked


def is_real(like: Any) -> bool:
    """Whether its dtype holds real numbers, unlike complex ones or a random key."""
    kinds = jnp.floating, jnp.integer, jnp.bool_
    dtype = getattr(like, "dtype", None)
    return dtype is not None and any(jnp.issubdtype(dtype, kind) for kind in kinds)


def as_nodes(value: Any) -> Nodes:
    """An array of nodes, from one of those or from a concrete array."""
    if isinstance(value, NoRule):
        raise value
    if _holds_nodes(value):
        return np.asarray(value)
    if np.size(value) > MAX_OPERATIONS:
        raise NoRule(f"a table of over {MAX_OPERATIONS:,} numbers")
    return _each(constant, np.asarray(value, np.float64).astype(object))


def _holds_nodes(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object


def _each(rule: Callable[..., Node], *operands: Any) -> Nodes:
    return np.asarray(np.frompyfunc(rule, len(operands), 1)(*operands), object)


def _shape(atom: Any) -> tuple[int, ...]:
    shape: tuple[int, ...] = at_one_position(tuple(getattr(atom.aval, "shape", ())))
    return shape


def _is_float(atom: Any) -> bool:
    return bool(jnp.issubdtype(atom.aval.dtype, jnp.inexact))


def lower_equation(eqn: Equation, operands: list[Any]) -> list[Nodes]:
    return [*map(as_nodes, Lowering().equation(eqn, operands))]


class Lowering:
    """Reads a program.

    An operation with no rule gives its `NoRule` in place of an array, which is raised
    only if the result depends on it.

    Args:
        replaced: Floats of the program, and what to read in place of each.
        cast: The default leaves the number as it is.
    """

    def __init__(
        self, replaced: Mapping[float, float] | None = None, cast: Cast | None = None
    ) -> None:
        self._replaced, self._cast = replaced or {}, cast
        self._operations = 0

    def formula(self, jaxpr: Jaxpr, *variables: Node) -> Node:
        """That of a jaxpr on `positions.any_array`, and then on any scalars."""
        for eqn in positions.crossings(jaxpr):
            kind = programs.kind(eqn)
            if kind in positions.OPAQUE or not all(map(is_real, _types(eqn))):
                raise NoRule(_unreal(eqn) or kind)
            raise NotElementwise(positions.in_words(eqn))
        atoms = programs.opened(jaxpr).invars[-len(variables) :]
        inputs = [np.full(_shape(a), v) for a, v in zip(atoms, variables, strict=True)]
        result: Node = self._read(self._call(jaxpr, inputs)[0]).item()
        require_sound_constants(result)
        return result

    def equation(self, eqn: Equation, operands: list[Any]) -> list[Any]:
        shapes = [*map(_shape, eqn.outvars)]
        self._count(sum(map(math.prod, shapes)))
        params = {name: at_one_position(value) for name, value in eqn.params.items()}
        try:
            results = self._results(eqn.replace(params=params), operands)
        except NoRule as obstacle:
            self._count(0)  # Too long a program is refused at once, needed or not.
            return [obstacle] * len(shapes)
        return [
            y
            if isinstance(y, NoRule)
            else np.broadcast_to(np.asarray(y, object), shape)
            for y, shape in zip(results, shapes, strict=True)
        ]

    def _count(self, operations: int) -> None:
        self._operations += operations
        if self._operations > MAX_OPERATIONS:
            raise NoRule(_TOO_LONG)

    def _call(self, jaxpr: Jaxpr, operands: Sequence[Any]) -> list[Any]:
        given = [*programs.constants(jaxpr), *operands]
        return programs.evaluate(jaxpr, given, self.equation)

    def _read(self, value: Any) -> Nodes:
        """`as_nodes`, for what must be exact."""
        nodes = as_nodes(value)
        if _holds_nodes(value):
            return nodes
        if jnp.issubdtype(jnp.result_type(value), jnp.floating):
            return _each(lambda c: constant(self._replaced.get(c.param, c)), nodes)
        return _whole_numbers(value)

    def _results(self, eqn: Equation, operands: list[Any]) -> Sequence[Any]:
        kind, bodies = programs.kind(eqn), programs.bodies(eqn)
        if kind in positions.PRINTS:
            return []
        if obstacle := _unreal(eqn):
            raise NoRule(obstacle)
        if kind == "name" and eqn.params["name"].startswith(_MARK):
            raise NoRule(eqn.params["name"].removeprefix(_MARK))
        if kind in programs.CALLS:
            if rule := _jax_function(eqn):
                return [_each(rule, *map(self._read, operands))]
            results = self._call(bodies[0], operands)
            return [y if isinstance(y, NoRule) else self._read(y) for y in results]
        if kind == "scan":
            return self._scan(eqn, operands)
        if kind == "cond":
            branches = [self._call(body, operands[1:]) for body in bodies]
            return [self._select(operands[0], *y) for y in zip(*branches, strict=True)]
        if kind == "select_n":
            return [self._select(*operands)]
        arrays = [*map(self._read, operands)]
        if kind in elementwise.COPIES:
            return arrays
        if kind in positions.MOVES or kind in positions.PICKS:
            return _moved(eqn, arrays)
        if not any(map(_is_float, eqn.invars)):
            return [_discrete(eqn, arrays)]
        if kind in elementwise.CASTS:
            return [self._rounded(eqn, *arrays)]
        return [_arithmetic(eqn, arrays)]

    def _select(self, index: Any, *choices: Any) -> Nodes:
        """A choice that is never taken is never read."""
        trees = self._read(index)

        @functools.cache
        def choice(number: float) -> Nodes:
            return self._read(choices[min(max(int(number), 0), len(choices) - 1)])

        if trees.size == 1:
            return np.asarray(cases([trees.item()], choice), object)

        def entry(at: tuple[int, ...]) -> Any:
            return cases(
                [trees[at]], lambda n: np.broadcast_to(choice(n), trees.shape)[at]
            )

        entries = [*map(entry, np.ndindex(trees.shape))]
        return np.array(entries, object).reshape(trees.shape)

    def _scan(self, eqn: Equation, operands: list[Any]) -> list[Any]:
        length, reverse, fixed, carried = programs.read_scan(eqn)
        if length == 0:
            raise NoRule("a loop of no steps")
        self._count(length)  # A step may hold no operation.
        carry, rows = operands[fixed : fixed + carried], []
        scanned = [*map(self._read, operands[fixed + carried :])]
        (body,) = programs.bodies(eqn)
        order = slice(None, None, -1 if reverse else 1)
        for i in range(length)[order]:
            row = [array[i, ...] for array in scanned]
            found = [
                *map(self._read, self._call(body, [*operands[:fixed], *carry, *row]))
            ]
            carry = found[:carried]
            rows.append(found[carried:])
        return [*carry, *map(np.stack, zip(*rows[order], strict=True))]

    def _rounded(self, eqn: Equation, operand: Nodes) -> Nodes:
        """A float in another type or precision."""
        old, new = jnp.finfo(eqn.invars[0].aval.dtype), eqn.outvars[0].aval.dtype
        if programs.kind(eqn) == "reduce_precision":
            if _narrows(old, eqn.params["exponent_bits"], eqn.params["mantissa_bits"]):
                raise NoRule("reduce_precision")
            return operand
        # A cast to 8 bits or fewer is meant to quantize.
        if not _is_float(eqn.outvars[0]) or new.itemsize == 1:
            raise NoRule(f"a cast to {new}")
        cast = self._cast
        if cast and _narrows(old, jnp.finfo(new).nexp, jnp.finfo(new).nmant):
            return _each(lambda u: cast(u, new), operand)
        return operand


def _narrows(old: Any, exponent_bits: int, mantissa_bits: int) -> bool:
    return bool(exponent_bits < old.nexp or mantissa_bits < old.nmant)


def _types(eqn: Equation) -> list[Any]:
    return [atom.aval for atom in (*eqn.invars, *eqn.outvars)]


def _unreal(eqn: Equation) -> str:
    """In words, an array of the equation that does not simply hold real numbers."""
    for like in _types(eqn):
        if not is_real(like) or programs.is_mutable(like):
            return f"an array of type {like.str_short()}"
    return ""


def _jax_function(eqn: Equation) -> Callable[..., Node] | None:
    """The rule for a call of one of JAX_FUNCTIONS, if it pairs up entries in place.

    Under `vmap` it keeps its name, although it may move and add axes.
    """
    rule = JAX_FUNCTIONS.get(programs.jax_function(eqn))
    if rule is None or len(eqn.outvars) != 1:
        return None
    shapes = {(), eqn.outvars[0].aval.shape}
    is_aligned = all(atom.aval.shape in shapes for atom in eqn.invars)
    inside = programs.equations(*programs.bodies(eqn))
    transposes = any(programs.kind(step) == "transpose" for step in inside)
    return rule if is_aligned and not transposes else None


def _arithmetic(eqn: Equation, operands: list[Nodes]) -> Any:
    """An operation on floats."""
    kind, params = programs.kind(eqn), eqn.params
    if kind in _FOLDS:
        name, empty = _FOLDS[kind]
        (array,) = operands
        if array.size == 0:
            return constant(empty)
        fold: Any = np.frompyfunc(rules.PRIMITIVES[name], 2, 1).reduce
        return functools.reduce(fold, sorted(params["axes"], reverse=True), array)
    if kind == "dot_general" and _is_float(eqn.outvars[0]):
        return _dot(*operands, *params["dimension_numbers"])
    if kind not in rules.PRIMITIVES:
        raise NoRule(kind)
    options = {name: params[name] for name in rules.PARAMETERS.get(kind, ())}
    return _each(functools.partial(rules.PRIMITIVES[kind], **options), *operands)


def _dot(left: Nodes, right: Nodes, summed: Any, batched: Any) -> Nodes:
    """`lax.dot_general`, as an einsum whose axes are named by numbers."""
    left_axes = list(range(left.ndim))
    right_axes = list(range(left.ndim, left.ndim + right.ndim))
    for pairs in summed, batched:
        for axis, partner in zip(*pairs, strict=True):
            right_axes[partner] = axis
    shared = set(left_axes) & set(right_axes)
    free = [axis for axis in left_axes + right_axes if axis not in shared]
    sizes = dict(zip(left_axes + right_axes, left.shape + right.shape, strict=True))
    if math.prod(sizes.values()) > MAX_OPERATIONS:
        raise NoRule(_TOO_LONG)
    product = np.einsum(left, left_axes, right, right_axes, [*batched[0], *free])
    return _each(constant, product)  # An empty sum is the number 0.


def _whole_numbers(array: Any) -> Nodes:
    """Booleans or integers as nodes, which hold a float."""
    if any(float(n) != n for n in np.ravel(array).tolist()):
        raise NoRule("an integer that float64 does not hold")
    return as_nodes(array)


def _arrays(atoms: Sequence[Any], numbers: Iterable[float], dtype: Any = None) -> Any:
    """The numbers, dealt into arrays of the atoms' shapes and types."""
    rest = iter(numbers)
    return [
        np.fromiter(rest, float, math.prod(_shape(atom)))
        .reshape(_shape(atom))
        .astype(dtype or atom.aval.dtype)
        for atom in atoms
    ]


def _entries(arrays: Sequence[Nodes]) -> list[Node]:
    return [entry for array in arrays for entry in array.flat]


def _discrete(eqn: Equation, operands: list[Nodes]) -> Any:
    """An operation on booleans and integers."""
    kind, entries = programs.kind(eqn), _entries(operands)
    if kind not in _PURE or len(eqn.outvars) != 1:
        raise NoRule(kind)
    dtypes = [atom.aval.dtype for atom in eqn.invars]
    if kind in _LOGIC and dtypes[0] == np.bool_:
        return _each(_LOGIC[kind], *operands)
    if kind == "convert_element_type" and dtypes[0] == np.bool_:
        return operands[0]
    read = as_nodes if _is_float(eqn.outvars[0]) else _whole_numbers

    def one_entry(*numbers: float) -> Any:
        scalars = [
            np.asarray(n).astype(t) for n, t in zip(numbers, dtypes, strict=True)
        ]
        return read(programs.bind(eqn, scalars)[0]).item()

    def all_entries(*numbers: float) -> Nodes:
        return read(programs.bind(eqn, _arrays(eqn.invars, numbers))[0])

    # Entry by entry, the cases stay few.
    is_apart = kind in elementwise.ELEMENTWISE and kind != "bitcast_convert_type"
    if is_apart and any(entry.args for entry in entries):
        return _each(lambda *trees: cases(trees, one_entry), *operands)
    return cases(entries, all_entries)


def _moved(eqn: Equation, operands: list[Nodes]) -> list[Any]:
    """Run the operation on the entries' serial numbers."""
    picks = programs.kind(eqn) in positions.PICKS
    count = 1 if picks else len(operands)
    entries = _entries(operands[:count])
    if len(operands) == 1 == len(entries):
        return entries * len(eqn.outvars)
    if eqn.params.get("fill_value") is not None:  # What an index out of bounds gets.
        fill = np.asarray(eqn.params["fill_value"], eqn.outvars[0].aval.dtype)
        entries.append(as_nodes(fill).item())
        eqn = eqn.replace(params=eqn.params | {"fill_value": -1.0})
    serials = _arrays(eqn.invars[:count], itertools.count(), float)

    def run(*indices: float) -> list[Any]:
        found = programs.bind(eqn, serials + _arrays(eqn.invars[count:], indices))
        return [np.array(entries, object)[np.asarray(y, int)] for y in found]

    return [cases(_entries(operands[1:]), lambda *i: run(*i)[0])] if picks else run()
