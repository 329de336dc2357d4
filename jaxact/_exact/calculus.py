"""The derivative of a formula, and other forms of it that suit seams and large inputs.

A derivative has five more kinds of node. With g = p − q:

    piece(p, q, g′, a′, b′)    a′ where g > 0 and b′ where g < 0, whatever a tie holds
    impulse(p, q, g′, a, b)    infinite where a conditional jumps from b to a, else 0
    comb(u)                    infinite where floor(u) jumps, else 0
    either_sign(i)             any number where i is not 0: an impulse, a comb, a coin
    chain(u′, s)               u′ · s, which is 0 if u′ is, even if s is undefined

So on an interval, a derivative bounds every difference quotient, across jumps too.
"""

import functools
import math
from collections.abc import Mapping

from jaxact._exact.functions import function_of
from jaxact._exact.nodes import (
    ONE,
    ZERO,
    Node,
    X,
    above,
    call,
    constant,
    in_order,
    node,
)


@functools.lru_cache(maxsize=256)
def derivative(root: Node, by: Node = X) -> Node:
    """The true derivative of a formula in one of its variables."""
    slopes: dict[Node, Node] = {}
    for n in in_order([root]):
        moves = any(slopes[a] is not ZERO for a in n.args)
        slopes[n] = _slope(n, slopes) if moves else ONE if n is by else ZERO
    return slopes[root]


def _times(a: Node, b: Node) -> Node:
    return ZERO if ZERO in (a, b) else a * b


def _chain(inner: Node, outer: Node) -> Node:
    plain = not inner.varies or outer is ZERO
    return _times(inner, outer) if plain else node("chain", inner, outer)


def _slope(n: Node, d: Mapping[Node, Node]) -> Node:
    """The derivative of `n`, given those of the nodes before it."""
    match n.op, n.args:
        case "add", (a, b):
            return d[a] + d[b]
        case "neg", (a,):
            return -d[a]
        case "mul", (a, b):
            return _times(d[a], b) + _times(a, d[b])
        case "div", (a, b):
            return (d[a] - _times(n, d[b])) / b
        case "power", (u,) if n.param == 2 and u.op == "sin":
            (v,) = u.args  # Intervals would bound 2 sin(v) cos(v) only by ±2.
            return _chain(d[v], call("sin", 2 * v))
        case "above" | "piece", (p, q, *_, a, b):
            rate = d[p] - d[q]
            slope = d[a] if d[a] is d[b] else node("piece", p, q, rate, d[a], d[b])
            # A maximum, a minimum or an absolute value never jumps.
            joined = {a, b} == {p, q} or (q is ZERO and {a, b} == {p, -p})
            return slope if joined else slope + node("impulse", p, q, rate, a, b)
        case "chain", (a, b):
            return _chain(d[a], b) + _chain(a, d[b])
        case "impulse" | "comb" | "coin" | "either_sign", _:
            return node("either_sign", n)
    function, (u,) = function_of(n), n.args
    return _chain(d[u], function.slope(u, n))


@functools.lru_cache(maxsize=256)
def by_cases(root: Node, tests: tuple[tuple[Node, Node], ...]) -> Node:
    """The same formula, wherever these tests p > q are defined, with them outermost.

    It turns x · (1 if x > 0 else 0) into x · 1 if x > 0 else x · 0. A factor of the
    first jumps, and the second plainly does not.
    """
    if not tests:
        return root

    def given(side: int) -> Node:
        new: dict[Node, Node] = {}
        for n in in_order([root]):
            if n.op == "above" and n.args[:2] == tests[0]:
                new[n] = new[n.args[side]]
            else:
                new[n] = node(n.op, *(new[a] for a in n.args), param=n.param)
        return by_cases(new[root], tests[1:])

    return above(*tests[0], given(2), given(3))


@functools.lru_cache(maxsize=256)
def factored(root: Node, sign: int) -> Node:
    """The same formula for x of that sign, with the leading powers of x taken out.

    It turns x / (1 + x) into 1 / (1/x + 1). On an interval far from 0, the first is a
    ratio of two wide intervals, and the second is plainly just under 1.
    """
    size = X * sign
    # Each node as (k, rest), which stands for size^k · rest.
    parts: dict[Node, tuple[float, Node]] = {X: (1, constant(sign))}

    def over(k: float, n: Node) -> Node:
        own, rest = parts[n]
        return _times(rest, size ** (own - k))

    for n in in_order([root]):
        match n.op, n.args:
            case _, ():
                parts.setdefault(n, (0, n))
            case "add", (a, b):
                k = max(parts[a][0], parts[b][0])
                parts[n] = k, over(k, a) + over(k, b)
            case "above", (p, q, a, b):
                k = max((parts[v][0] for v in (a, b) if _has_a_size(v)), default=0)
                parts[n] = k, above(over(0, p), over(0, q), over(k, a), over(k, b))
            case "neg", (a,):
                parts[n] = parts[a][0], -parts[a][1]
            case "mul", (a, b):
                parts[n] = parts[a][0] + parts[b][0], parts[a][1] * parts[b][1]
            case "chain", (a, b):
                parts[n] = (
                    parts[a][0] + parts[b][0],
                    node(n.op, parts[a][1], parts[b][1]),
                )
            case "div", (a, b):
                parts[n] = parts[a][0] - parts[b][0], parts[a][1] / parts[b][1]
            case "sqrt" | "power", (a,) if _is_exact(parts[a][0], e := n.param or 0.5):
                parts[n] = parts[a][0] * e, parts[a][1] ** e
            case _:
                parts[n] = 0, node(n.op, *(over(0, a) for a in n.args), param=n.param)
    return over(0, root)


def _has_a_size(u: Node) -> bool:
    """Any power of x may be taken out of 0, and out of what is undefined."""
    return u is not ZERO and (u.op != "constant" or math.isfinite(u.param))


def _is_exact(k: float, exponent: float) -> bool:
    """Whether the powers of x stay small whole numbers, which no float rounds."""
    return (2 * exponent).is_integer() and k * exponent in range(-64, 65)
