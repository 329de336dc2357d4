"""From a jaxpr to the formula that it computes over the real numbers.

An array becomes a NumPy array of nodes. Rounding between floats is left out, and so are
custom derivatives. A boolean or an integer is a tree of conditionals with numbers at
its leaves, and JAX itself works out what an operation makes of those.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxact._exact.functions import FUNCTIONS
from jaxact._exact.nodes import ONE, PI, ZERO, Node, above, call, constant
from jaxact._jaxpr import programs
from jaxact._jaxpr.programs import Equation, Jaxpr

Nodes = np.ndarray
MAX_OPERATIONS = 10_000  # An activation has some tens, and a spline some hundreds.
_MAX_CASES = 256  # of the booleans and integers that one operation takes


class NoRule(ValueError):
    """A part of a program that has no exact meaning here. The message names it."""


def _maximum(a: Node, b: Node) -> Node:
    return above(a, b, a, b)


def _minimum(a: Node, b: Node) -> Node:
    return above(a, b, b, a)


def _floor(u: Node) -> Node:
    return call("floor", u)


def _remainder(a: Node, b: Node) -> Node:
    return a - b * above(0, a / b, -_floor(-(a / b)), _floor(a / b))


def _round(u: Node, rounding_method: lax.RoundingMethod) -> Node:
    up, down = _floor(u + 0.5), -_floor(0.5 - u)  # They differ only on a tie.
    if rounding_method == lax.RoundingMethod.AWAY_FROM_ZERO:
        return above(0, u, down, up)
    return _floor(up / 2) - _floor(-down / 2)


def _power(base: Node, exponent: Node) -> Node:
    if exponent.op == "constant" and math.isfinite(exponent.param):
        return base**exponent.param  # type: ignore[no-any-return]
    general = call("exp", exponent * call("log", base))
    return above(
        base, 0, general, above(0, base, math.nan, above(exponent, 0, 0, general))
    )


def _equal(a: Node, b: Node, then: float, otherwise: float) -> Node:
    return above(a, b, otherwise, above(b, a, otherwise, then))


_LOG_2 = call("log", constant(2))
_RULES: dict[str, Callable[..., Node]] = {
    **{name: functools.partial(call, name) for name in FUNCTIONS},
    "add": operator.add,
    "add_any": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "abs": abs,
    "max": _maximum,
    "min": _minimum,
    "clamp": lambda low, u, high: _minimum(_maximum(u, low), high),
    "sign": lambda u: above(u, 0, 1, above(0, u, -1, 0)),
    "ceil": lambda u: -_floor(-u),
    "rem": _remainder,
    "pow": _power,
    "square": lambda u: u**2,
    "one_minus_square": lambda u: 1 - u**2,
    "rsqrt": lambda u: u**-0.5,
    "fmuladd": lambda a, b, c: a * b + c,
    "polynomial": lambda u, *terms: functools.reduce(
        lambda y, c: y * u + c, terms[::-1]
    ),
    "exp2": lambda u: call("exp", u * _LOG_2),
    "log2": lambda u: call("log", u) / _LOG_2,
    "tan": lambda u: call("sin", u) / call("cos", u),
    "gt": lambda a, b: above(a, b, 1, 0),
    "lt": lambda a, b: above(b, a, 1, 0),
    "ge": lambda a, b: above(b, a, 0, 1),
    "le": lambda a, b: above(a, b, 0, 1),
    "eq": lambda a, b: _equal(a, b, 1, 0),
    "ne": lambda a, b: _equal(a, b, 0, 1),
    "is_finite": lambda u: above(math.inf, abs(u), 1, 0),
}
# JAX writes these out with bit tricks or polynomials, in some of its releases.
JAX_FUNCTIONS: dict[str, Callable[..., Node]] = {
    "ndtr": lambda u: call("erfc", -u / constant(2) ** 0.5) / 2,
    "hypot": lambda a, b: (a**2 + b**2) ** 0.5,
    "sinc": lambda u: above(abs(u), 0, call("sin", PI * u) / (PI * u), 1),
    "copysign": lambda a, b: above(0, b, -abs(a), abs(a)),
}
_COPIES = {"copy", "name", "optimization_barrier", "stop_gradient"}
# These move entries about, and compute nothing.
_MOVES = {
    *("broadcast_in_dim", "concatenate", "expand_dims", "pad", "reshape", "rev"),
    *("slice", "split", "squeeze", "stack", "tile", "transpose", "unstack"),
}
_PICKS = {"dynamic_slice", "gather"}  # The same, given indices.
_REDUCTIONS: dict[str, Callable[[Node, Node], Node]] = {
    "reduce_sum": operator.add,
    "reduce_prod": operator.mul,
    "reduce_max": _maximum,
    "reduce_min": _minimum,
}


def is_real(like: Any) -> bool:
    """Whether its dtype holds real numbers, unlike complex ones or a random key."""
    kinds = jnp.floating, jnp.integer, jnp.bool_
    dtype = getattr(like, "dtype", None)
    return dtype is not None and any(jnp.issubdtype(dtype, kind) for kind in kinds)


def as_nodes(value: Any) -> Nodes:
    """An array of nodes, from one of those or from a concrete array."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return value
    if np.size(value) > MAX_OPERATIONS:
        raise NoRule(f"a table of over {MAX_OPERATIONS:,} numbers")
    return _each(constant, np.asarray(value, np.float64).astype(object))


def _each(rule: Callable[..., Node], *operands: Any) -> Nodes:
    return np.asarray(np.frompyfunc(rule, len(operands), 1)(*operands), object)


def lower(jaxpr: Jaxpr, *variables: Node) -> Node:
    """The formula of a jaxpr, whose inputs and result hold one number each."""
    types = programs.operand_types(jaxpr)[-len(variables) :]
    inputs = [np.full(t.shape, v) for t, v in zip(types, variables, strict=True)]
    result: Node = as_nodes(_Lowering().call(jaxpr, inputs)[0]).item()
    return result


def lower_equation(eqn: Equation, operands: list[Any]) -> list[Nodes]:
    return _Lowering().equation(eqn, operands)


def _is_float(atom: Any) -> bool:
    return bool(jnp.issubdtype(atom.aval.dtype, jnp.inexact))


def _cases(trees: Sequence[Node], leaf: Callable[[list[float]], Any]) -> Any:
    """`leaf` of the numbers that these booleans or integers take, in every case."""
    count = 0

    def split(trees: Sequence[Node]) -> Any:
        nonlocal count
        if (tree := next((t for t in trees if t.args), None)) is None:
            if (count := count + 1) > _MAX_CASES:
                raise NoRule(f"a choice among over {_MAX_CASES} cases")
            return leaf([t.param for t in trees])
        test = tree.args[:2]
        then, otherwise = (
            split([t.args[side] if t.args[:2] == test else t for t in trees])
            for side in (2, 3)
        )
        return _each(functools.partial(above, *test), then, otherwise)[()]

    return split(trees)


class _Lowering:
    def __init__(self) -> None:
        self.operations = 0

    def call(self, jaxpr: Jaxpr, operands: Sequence[Any]) -> list[Any]:
        given = [*programs.constants(jaxpr), *operands]
        return programs.evaluate(jaxpr, given, self.equation)

    def equation(self, eqn: Equation, operands: list[Any]) -> list[Nodes]:
        self.operations += sum(getattr(v.aval, "size", 1) for v in eqn.outvars)
        if self.operations > MAX_OPERATIONS:
            raise NoRule(f"a formula of over {MAX_OPERATIONS:,} operations")
        if programs.kind(eqn) in ("debug_print", "debug_callback"):
            return []
        for atom in (*eqn.invars, *eqn.outvars):
            if not is_real(atom.aval) or programs.is_mutable(atom.aval):
                raise NoRule(f"an array of type {atom.aval.str_short()}")
        results = self._results(eqn, [as_nodes(v) for v in operands])
        pairs = zip(results, eqn.outvars, strict=True)
        return [np.broadcast_to(np.asarray(y, object), v.aval.shape) for y, v in pairs]

    def _results(self, eqn: Equation, operands: list[Nodes]) -> Sequence[Any]:
        kind, params, bodies = programs.kind(eqn), eqn.params, programs.bodies(eqn)
        if kind in programs.CALLS:
            if rule := JAX_FUNCTIONS.get(programs.jax_function(eqn)):
                return [_each(rule, *operands)]
            return [*map(as_nodes, self.call(bodies[0], operands))]
        if kind == "scan":
            return self._scan(eqn, operands)
        if kind == "cond":
            cases = [self.call(body, operands[1:]) for body in bodies]
            return [
                _select(operands[0], *map(as_nodes, c))
                for c in zip(*cases, strict=True)
            ]
        if kind == "select_n":
            return [_select(*operands)]
        if kind in _COPIES or _only_rounds(eqn):
            return operands
        if kind in _MOVES or kind in _PICKS:
            return _moved(eqn, operands)
        if not any(map(_is_float, eqn.invars)):
            return [_discrete(eqn, operands)]
        if kind in _REDUCTIONS:
            fold: Any = np.frompyfunc(_REDUCTIONS[kind], 2, 1).reduce
            axes = sorted(params["axes"], reverse=True)
            return [functools.reduce(fold, axes, operands[0])]
        if kind == "dot_general" and not params["dimension_numbers"][1][0]:
            return [
                np.tensordot(operands[0], operands[1], params["dimension_numbers"][0])
            ]
        if kind == "integer_pow":
            return [_each(lambda u: u ** params["y"], *operands)]
        if kind == "round":
            return [_each(lambda u: _round(u, params["rounding_method"]), *operands)]
        if kind in _RULES:
            return [_each(_RULES[kind], *operands)]
        if kind == "convert_element_type":
            raise NoRule(f"a cast to {params['new_dtype']}")
        raise NoRule(kind)

    def _scan(self, eqn: Equation, operands: list[Nodes]) -> list[Any]:
        length, reverse, fixed, carried = programs.read_scan(eqn)
        carry, rows = operands[fixed : fixed + carried], []
        (body,) = programs.bodies(eqn)
        order = slice(None, None, -1 if reverse else 1)
        for i in range(length)[order]:
            row = [v[i, ...] for v in operands[fixed + carried :]]
            found = self.call(body, [*operands[:fixed], *carry, *row])
            carry = [*map(as_nodes, found[:carried])]
            rows.append(map(as_nodes, found[carried:]))
        return [*carry, *map(np.stack, zip(*rows[order], strict=True))]


def _only_rounds(eqn: Equation) -> bool:
    """Whether it changes a number's type, and at most rounds it for that."""
    if (kind := programs.kind(eqn)) == "reduce_precision":
        info = jnp.finfo(eqn.invars[0].aval.dtype)
        bits = eqn.params["exponent_bits"], eqn.params["mantissa_bits"]
        return bool(bits[0] >= info.nexp and bits[1] >= info.nmant)
    # A cast to 8 bits or fewer is meant to quantize.
    is_wide = _is_float(eqn.outvars[0]) and eqn.outvars[0].aval.dtype.itemsize > 1
    return kind == "convert_element_type" and is_wide


def _select(index: Nodes, *cases: Any) -> Nodes:
    def one(tree: Node, *choices: Node) -> Any:
        return _cases([tree], lambda leaves: choices[int(leaves[0])])

    return _each(one, index, *cases)


def _arrays(atoms: Sequence[Any], numbers: Iterable[float], dtype: Any = None) -> Any:
    """The numbers, dealt into arrays of the atoms' shapes and types."""
    rest = iter(numbers)
    return [
        np.fromiter(rest, float, a.size).reshape(a.shape).astype(dtype or a.dtype)
        for a in (atom.aval for atom in atoms)
    ]


def _entries(arrays: Sequence[Nodes]) -> list[Node]:
    return [entry for array in arrays for entry in array.flat]


def _discrete(eqn: Equation, operands: list[Nodes]) -> Any:
    """An operation on booleans and integers."""
    kind = programs.kind(eqn)
    if len(eqn.outvars) != 1 or programs.bodies(eqn) or "callback" in kind:
        raise NoRule(kind)
    if kind in ("and", "or", "not") and eqn.outvars[0].aval.dtype == bool:
        a, b = operands[0], operands[-1]  # Entry by entry, so that the cases stay few.
        return _select(a, *{"and": (ZERO, b), "or": (b, ONE), "not": (ONE, ZERO)}[kind])
    return _cases(
        _entries(operands),
        lambda numbers: as_nodes(programs.bind(eqn, _arrays(eqn.invars, numbers))[0]),
    )


def _moved(eqn: Equation, operands: list[Nodes]) -> list[Any]:
    """Run the operation on the entries' serial numbers."""
    picks = programs.kind(eqn) in _PICKS
    count = 1 if picks else len(operands)
    entries = np.array([*_entries(operands[:count]), constant(math.nan)])
    if len(operands) == 1 == operands[0].size:
        return [entries[0]] * len(eqn.outvars)
    serials = _arrays(eqn.invars[:count], itertools.count(), float)
    if "fill_value" in eqn.params:  # What an index out of bounds gets is undefined.
        eqn = eqn.replace(params=eqn.params | {"fill_value": -1.0})

    def run(indices: Iterable[float]) -> list[Any]:
        found = programs.bind(eqn, serials + _arrays(eqn.invars[count:], indices))
        return [entries[np.asarray(v, int)] for v in found]

    return [_cases(_entries(operands[1:]), lambda i: run(i)[0])] if picks else run(())
