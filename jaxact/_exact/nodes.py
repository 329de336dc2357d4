"""A formula as a graph of operations on real numbers.

Equal subformulas are one node. A few identities are applied as a node is built, each of
which replaces a cancelling pair of operations by one function.
"""

import itertools
import math
import operator
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable
from fractions import Fraction
from typing import Any

_numbers, _lock = itertools.count(), threading.RLock()
_built: "weakref.WeakValueDictionary[Hashable, Node]" = weakref.WeakValueDictionary()


class NoRule(ValueError):
    """A part of a program that has no exact meaning here. The message names it."""


class NotElementwise(NoRule):
    """A part of a program that may combine entries, or treat them unalike."""


class Node:
    """One operation.

    Attributes:
        op: "constant", "variable", "add", "neg", "mul", "div", "above", the name of a
            function, "coin" for a number whose sign is not known, or one of those that
            `calculus` adds.
        param: A constant's value, a variable's name or a power's exponent.
        number: It is above that of every node that this one depends on.
        height: The length of the longest path from it to a leaf.
        varies: Whether it depends on a variable.
    """

    def __init__(self, op: str, args: tuple["Node", ...], param: Any) -> None:
        self.op, self.args, self.param = op, args, param
        self.number = next(_numbers)
        self.height: int = max((a.height + 1 for a in args), default=0)
        self.varies: bool = op == "variable" or any(a.varies for a in args)

    def __add__(self, other: "Operand") -> "Node":
        return _add(self, constant(other))

    def __mul__(self, other: "Operand") -> "Node":
        return _multiply(self, constant(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Node":
        if self.op == "constant":
            return constant(-self.param)
        return self.args[0] if self.op == "neg" else node("neg", self)

    def __sub__(self, other: "Operand") -> "Node":
        return self + -constant(other)

    def __rsub__(self, other: float) -> "Node":
        return -self + other

    def __truediv__(self, other: "Operand") -> "Node":
        return _divide(self, constant(other))

    def __rtruediv__(self, other: float) -> "Node":
        return _divide(constant(other), self)

    def __pow__(self, exponent: float) -> "Node":
        if exponent < 0:
            return 1 / self**-exponent
        if exponent in (0, 1):
            return self if exponent else ONE
        if exponent == 0.5:
            return call("sqrt", self)
        return node("power", self, param=float(exponent))

    def __abs__(self) -> "Node":
        return above(self, 0, self, -self)


Operand = Node | float


def node(op: str, *args: Node, param: Any = None) -> Node:
    """The one node with this operation and these arguments."""
    key = op, args, param
    with _lock:
        if (found := _built.get(key)) is None:
            found = _built[key] = Node(op, args, param)
    return found


def constant(value: Operand) -> Node:
    """A number as a node. One that is infinite or NaN is undefined where it is used."""
    if isinstance(value, Node):
        return value
    return node("constant", param=value + 0.0 if value == value else math.nan)


def variable(name: str) -> Node:
    return node("variable", param=name)


X, PI = variable("x"), node("pi")
ZERO, ONE, MINUS_ONE = map(constant, (0.0, 1.0, -1.0))


def _folded(operation: Callable[[Any, Any], Any], a: Node, b: Node) -> Node | None:
    """An operation on two constants as one constant, if a float holds it exactly."""
    if not all(u.op == "constant" and math.isfinite(u.param) for u in (a, b)):
        return None
    rounded = operation(a.param, b.param)
    is_exact = operation(Fraction(a.param), Fraction(b.param)) == rounded
    return constant(rounded) if is_exact else None


def _add(a: Node, b: Node) -> Node:
    for u, other in (a, b), (b, a):
        if other is ZERO:
            return u
        if other is MINUS_ONE and u.op == "exp":
            return call("expm1", *u.args)
        if other is ONE and u.op == "tanh":
            return 2 * call("logistic", 2 * u.args[0])
        if other is ONE and u.op == "erf":
            return call("erfc", -u.args[0])
    return _folded(operator.add, a, b) or node("add", a, b)


def _multiply(a: Node, b: Node) -> Node:
    # A product with 0 stays, since its other factor may be undefined.
    if a is ONE or b is ONE:
        return b if a is ONE else a
    if a is MINUS_ONE or b is MINUS_ONE:
        return -b if a is MINUS_ONE else -a
    return _folded(operator.mul, a, b) or (a**2 if a is b else node("mul", a, b))


def _added_to_one(u: Node) -> Node | None:
    """v, if `u` is 1 + v."""
    if u.op != "add" or ONE not in u.args:
        return None
    return u.args[u.args[0] is ONE]


def _divide(a: Node, b: Node) -> Node:
    if (e := _added_to_one(b)) and e.op == "exp":
        (u,) = e.args
        return call("logistic", u) if a is e else a * call("logistic", -u)
    if b is not ZERO and (quotient := _folded(operator.truediv, a, b)):
        return quotient
    return a if b is ONE else node("div", a, b)


def call(name: str, u: Node) -> Node:
    """One of `functions.FUNCTIONS` at `u`."""
    if name == "log" and (v := _added_to_one(u)):
        name, u = "log1p", v
    if name == "log1p" and u.op == "exp":
        name, u = "softplus", u.args[0]
    return node(name, u)


def above(p: Operand, q: Operand, then: Operand, otherwise: Operand) -> Node:
    """`then` where p > q, and `otherwise` where p ≤ q. It is the only conditional."""
    p, q, then, otherwise = map(constant, (p, q, then, otherwise))
    if p.op == q.op == "constant":
        return then if p.param > q.param else otherwise
    if then is otherwise or p is q:
        return otherwise
    return node("above", p, q, then, otherwise)


def in_order(roots: Iterable[Node]) -> list[Node]:
    """Every node that the roots depend on, each after its arguments."""
    found, waiting = set[Node](), list(roots)
    while waiting:
        if (current := waiting.pop()) not in found:
            found.add(current)
            waiting += current.args
    return sorted(found, key=lambda n: n.number)
