"""The infinities and NaN that JAX computes where a formula is undefined.

A node is undefined wherever an argument is, but a program can come back from there:
exp(−inf) is 0, and NaN > 0 is false. So `special` works out where a node is not finite
and what JAX has instead, and `extended` builds an operation that takes that into
account. Most nodes are finite for every input, and then it adds nothing.

The sign of a zero is not followed, because compilers do not keep it. Whatever depends
on it may be `either` result.
"""

import itertools
import math
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from jaxact._exact.box import extent
from jaxact._exact.functions import Function, function_of
from jaxact._exact.nodes import (
    ZERO,
    Node,
    Operand,
    X,
    above,
    call,
    constant,
    in_order,
    node,
)
from jaxact._exact.trees import cases

_ARITHMETIC: dict[str, Any] = {
    "add": np.add,
    "neg": np.negative,
    "mul": np.multiply,
    "div": np.divide,
}
_specials: "weakref.WeakKeyDictionary[Node, Node]" = weakref.WeakKeyDictionary()
_coins = itertools.count()


def either(*choices: Operand) -> Node:
    """One of these, and no way to tell which."""
    first, *others = dict.fromkeys(map(constant, choices))
    if not others:
        return first
    return above(node("coin", X, param=next(_coins)), 0, first, either(*others))


def is_same(a: Node, b: Node) -> bool:
    """Whether two formulas are one, although each has coins of its own."""
    plain: dict[Node, Node] = {}
    for n in in_order([a, b]):
        param = None if n.op == "coin" else n.param
        plain[n] = node(n.op, *(plain[arg] for arg in n.args), param=param)
    return plain[a] is plain[b]


def _one_of(*values: float) -> Node:
    """A leaf with these floats. As text, NaN equals itself and the two zeros differ."""
    return node("floats", param=tuple(sorted({repr(float(v)) for v in values})))


def _not_finite(values: Iterable[Operand]) -> Node:
    return _one_of(*(v for v in values if is_special(v)))  # type: ignore[arg-type]


_FINITE = _one_of()


def is_special(value: Operand) -> bool:
    return not isinstance(value, Node) and not math.isfinite(value)


def extended(
    regular: Operand, irregular: Callable[..., Operand], *operands: Node
) -> Node:
    """`regular` where the operands are finite, and `irregular` of them elsewhere.

    That gets a float for each operand that is infinite or NaN, and a node for the rest.
    """

    def leaf(*specials: tuple[str, ...]) -> Node:
        if not any(specials):
            return constant(regular)
        choices: list[list[Any]] = [
            [*map(float, values)] or [operand]
            for values, operand in zip(specials, operands, strict=True)
        ]
        return either(*itertools.starmap(irregular, itertools.product(*choices)))

    result: Node = cases([*map(special, operands)], leaf)
    return result


def special(root: Node) -> Node:
    """A tree of the floats that a node may be where it is not finite."""
    waiting = [root]
    while waiting:
        n = waiting.pop()
        if n in _specials:
            continue
        sources = n.args[2:] if n.op == "above" else n.args
        if missing := [arg for arg in sources if arg not in _specials]:
            waiting += n, *missing
        else:
            _specials[n] = _special(n)
    return _specials[root]


def _special(n: Node) -> Node:
    match n.op, n.args:
        case "constant", _:
            return _not_finite([n.param])
        case "variable" | "pi" | "coin", _:
            return _FINITE
        case "above", (p, q, a, b):
            return above(p, q, _specials[a], _specials[b])
        case op, args if op in _ARITHMETIC:
            return _of_arithmetic(op, args)
    return _of_function(function_of(n), *n.args)


def _of_arithmetic(op: str, args: tuple[Node, ...]) -> Node:
    """NumPy works it out, with 1, −1 or the zeros in place of a finite operand."""
    if op != "div" and all(_specials[u] is _FINITE for u in args):
        return _FINITE

    def stand_ins(u: Node) -> Any:
        finite = _sign(u) if op in ("mul", "div") else _one_of(1)
        return cases(
            [_specials[u]],
            lambda values: node("floats", param=values) if values else finite,
        )

    def leaf(*choices: tuple[str, ...]) -> Node:
        with np.errstate(all="ignore"):
            return _not_finite(
                _ARITHMETIC[op](*map(float, values))
                for values in itertools.product(*choices)
            )

    result: Node = cases([*map(stand_ins, args)], leaf)
    return result


def _sign(u: Node) -> Node:
    not_positive = _above(ZERO, u, _one_of(-1), _one_of(0.0, -0.0))
    return _above(u, ZERO, _one_of(1), not_positive)


def _of_function(f: Function, u: Node) -> Node:
    low, high = map(constant, f.domain)
    outside, finite = _one_of(math.nan), _FINITE
    # A function with an open end rises to a pole there.
    if math.isfinite(high.param):
        at_end = _above(high, u, finite, _one_of(math.inf)) if f.open else finite
        finite = _above(u, high, outside, at_end)
    if math.isfinite(low.param):
        at_end = _above(u, low, finite, _one_of(-math.inf)) if f.open else finite
        finite = _above(low, u, outside, at_end)

    def leaf(values: tuple[str, ...]) -> Node:
        return _not_finite(f.limit(float(v)) for v in values) if values else finite

    result: Node = cases([_specials[u]], leaf)
    return result


def _above(p: Node, q: Node, then: Node, otherwise: Node) -> Node:
    """A conditional, unless every input takes the same side of it."""
    if extent(p).low > extent(q).high:
        return then
    if extent(p).high <= extent(q).low:
        return otherwise
    return above(p, q, then, otherwise)


def with_finite_infinities(root: Node) -> Node:
    """The formula, with a number past every float where JAX has an infinity."""
    huge = call("exp", constant(1000))
    stand_ins = {("inf",): huge, ("-inf",): -huge}
    result: Node = cases([special(root)], lambda values: stand_ins.get(values, root))
    return result
