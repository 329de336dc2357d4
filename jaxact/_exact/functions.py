"""The functions of one real number that have an exact rule."""

import contextlib
import functools
import math
import threading
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from flint import arb, ctx

from jaxact._exact.nodes import PI, Node, Operand, call, node

INF = math.inf
_LARGE = arb(2**200)
Ends = tuple[float, float]
Shape = Literal["rising", "falling", "valley", "peak", "wave"]
_precision_lock = threading.RLock()


@contextlib.contextmanager
def precision(bits: int) -> Iterator[None]:
    """Work at this precision. FLINT has one for all threads, so they take turns."""
    with _precision_lock, ctx.workprec(bits):
        yield


class Function(NamedTuple):
    """All that the evaluators know of a function.

    Attributes:
        exact: Its value on a ball, as a ball. That is NaN outside its domain.
        slope: Its derivative, from its argument and its value.
        range: Bounds on its value.
        shape: A valley and a peak are even, and monotonic on each side of 0.
        domain: Where it is defined.
        open: Whether the ends of the domain are left out.
        limits: Its limits at −inf and +inf, if they are not ends of `range`.
    """

    exact: Callable[[arb], arb]
    slope: Callable[[Node, Node], Node]
    range: Ends = (-INF, INF)
    shape: Shape = "rising"
    domain: Ends = (-INF, INF)
    open: bool = False
    limits: tuple[Node, Node] | None = None

    def limit(self, value: float) -> Operand:
        """What JAX gives for an infinity or NaN."""
        if self.shape == "wave" or not self.domain[0] <= value <= self.domain[1]:
            return math.nan
        low, high = self.limits or self.range
        is_high = {"rising": value > 0, "falling": value < 0, "valley": True}
        return high if is_high.get(self.shape) else low


def _exp(u: arb) -> arb:
    """Arb gives up where |u| passes 4 to the precision. This goes past any float."""
    if -_LARGE < u < _LARGE or ctx.prec > 1100:
        return u.exp()
    with precision(1100):
        return u.exp()


def _logistic(u: arb) -> arb:
    if u > 0:
        return 1 / (1 + _exp(-u))
    return (e := _exp(u)) / (1 + e)


def _softplus(u: arb) -> arb:
    return u + _exp(-u).log1p() if u > 0 else _exp(u).log1p()


def _bell(u: arb) -> arb:
    e = _exp(-abs(u))
    return e / ((1 + e) * (1 + e))


def _cbrt(u: arb) -> arb:
    return u if u.is_zero() else u.sgn() * abs(u).root(3)


_ROOT_PI, _POSITIVE, _UNIT = PI**0.5, (0.0, INF), (-1.0, 1.0)


def _gaussian(u: Node) -> Node:
    return 2 / _ROOT_PI * call("exp", -(u**2))


FUNCTIONS = {
    "exp": Function(_exp, lambda u, y: y, _POSITIVE),
    "expm1": Function(arb.expm1, lambda u, y: call("exp", u), (-1, INF)),
    "log": Function(arb.log, lambda u, y: 1 / u, domain=_POSITIVE, open=True),
    "log1p": Function(arb.log1p, lambda u, y: 1 / (1 + u), domain=(-1, INF), open=True),
    "sqrt": Function(arb.sqrt, lambda u, y: 0.5 / y, _POSITIVE, domain=_POSITIVE),
    "cbrt": Function(_cbrt, lambda u, y: 1 / (3 * y**2)),
    "softplus": Function(_softplus, lambda u, y: call("logistic", u), _POSITIVE),
    "logistic": Function(_logistic, lambda u, y: call("bell", u), (0, 1)),
    # The slope of the logistic function. Written as y (1 − y) it would cancel.
    "bell": Function(_bell, lambda u, y: -y * call("tanh", u / 2), (0, 0.25), "peak"),
    "tanh": Function(arb.tanh, lambda u, y: 4 * call("bell", 2 * u), _UNIT),
    "sinh": Function(arb.sinh, lambda u, y: call("cosh", u)),
    "cosh": Function(arb.cosh, lambda u, y: call("sinh", u), (1, INF), "valley"),
    "asinh": Function(arb.asinh, lambda u, y: (1 + u**2) ** -0.5),
    "acosh": Function(
        arb.acosh, lambda u, y: (u**2 - 1) ** -0.5, _POSITIVE, domain=(1, INF)
    ),
    "atanh": Function(arb.atanh, lambda u, y: 1 / (1 - u**2), domain=_UNIT, open=True),
    "sin": Function(arb.sin, lambda u, y: call("cos", u), _UNIT, "wave"),
    "cos": Function(arb.cos, lambda u, y: -call("sin", u), _UNIT, "wave"),
    "asin": Function(arb.asin, lambda u, y: (1 - u**2) ** -0.5, domain=_UNIT),
    "acos": Function(
        arb.acos, lambda u, y: -((1 - u**2) ** -0.5), _POSITIVE, "falling", _UNIT
    ),
    "atan": Function(
        arb.atan, lambda u, y: 1 / (1 + u**2), (-2, 2), limits=(-PI / 2, PI / 2)
    ),
    "erf": Function(arb.erf, lambda u, y: _gaussian(u), _UNIT),
    "erfc": Function(arb.erfc, lambda u, y: -_gaussian(u), (0, 2), "falling"),
    "erf_inv": Function(
        arb.erfinv, lambda u, y: 1 / _gaussian(y), domain=_UNIT, open=True
    ),
    "floor": Function(arb.floor, lambda u, y: node("comb", u)),
}


@functools.lru_cache(maxsize=256)
def _power(exponent: float) -> Function:
    """u to a positive exponent."""

    def slope(u: Node, y: Node) -> Node:
        # Outside these ends, exponent - 1 may not be a float.
        return exponent * (u ** (exponent - 1) if 0.5 <= exponent < 2**53 else y / u)

    if not exponent.is_integer():
        real = arb(exponent)
        return Function(lambda u: u**real, slope, _POSITIVE, domain=_POSITIVE)
    whole = int(exponent)
    if whole % 2:
        return Function(lambda u: u**whole, slope)
    return Function(lambda u: u**whole, slope, _POSITIVE, "valley")


def function_of(n: Node) -> Function:
    """The function that a node applies to its one argument."""
    return _power(n.param) if n.op == "power" else FUNCTIONS[n.op]


def number(n: Node) -> arb:
    """The value of a node that has no arguments and is no variable."""
    if n is PI:
        return arb.pi()
    return arb(n.param) if math.isfinite(n.param) else arb.nan()
