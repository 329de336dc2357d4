"""Signal and gradient in a deep, wide network with i.i.d. weights and biases."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxact._probe.curve import Curve, curve
from jaxact._probe.run import Floats
from jaxact._probe.target import Target
from jaxact.meanfield import _checks
from jaxact.meanfield._gaussian import IntegralOverflow, sample
from jaxact.meanfield._moments import moments_of
from jaxact.meanfield._smoothness import require_continuous

_MAX_DEPTH = 100_000
_NEARLY_ZERO = 1e-30  # A variance that still sees both sides of a kink at 0.


@dataclasses.dataclass(frozen=True, eq=False)
class Propagation:
    """One entry for each layer, the first layer first.

    From the layer at which an exploding signal overflows float64, the variances are
    inf and the other entries NaN.

    Attributes:
        mean: The mean of the layer's activations.
        var: Their variance.
        preactivation_var: The variance of what the activation receives.
        gradient_gain: The factor by which the layer multiplies the gradient's mean
            square on its way back. Its product over the layers is the network's.
    """

    mean: Floats
    var: Floats
    preactivation_var: Floats
    gradient_gain: Floats


class EdgeOfChaos(NamedTuple):
    """The initialization at which gradients neither vanish nor explode.

    Attributes:
        weight_var: fan_in times the variance of a weight.
        var: The limiting variance of the pre-activations.
        stable: False if a small error in that variance grows with depth.
    """

    weight_var: float
    var: float
    stable: bool


def propagate(
    fn: Target,
    depth: int,
    *,
    weight_var: float = 1.0,
    bias_var: float = 0.0,
    input_mean: float = 0.0,
    input_var: float = 1.0,
) -> Propagation:
    """Predict each layer ``fn(x @ W + b)`` of a wide network at initialization.

    The defaults are Flax's: LeCun-normal weights and zero biases.

    Args:
        fn: An elementwise JAX callable, or a registered name.
        depth: The number of layers, up to 100,000.
        weight_var: fan_in times the variance of a weight, that is, the gain squared.
        bias_var: The variance of a bias.
        input_mean: The mean of the network's inputs.
        input_var: Their variance.

    >>> from jaxact import meanfield
    >>> meanfield.propagate("relu", 3).preactivation_var.round(9).tolist()
    [1.0, 0.5, 0.25]
    """
    depth = _checks.layers(depth, _MAX_DEPTH)
    weight_var = _checks.variance("weight_var", weight_var)
    bias_var = _checks.variance("bias_var", bias_var)
    mean = _checks.real("input_mean", input_mean)
    var = _checks.variance("input_var", input_var)
    f = curve(fn, 1)
    table = np.tile([math.nan, math.inf, math.inf, math.nan], (depth, 1))
    for layer in range(depth):
        q = weight_var * (var + mean * mean) + bias_var
        try:
            mean, var, slope_power, _ = _layer(f, q)
        except IntegralOverflow:
            if layer == 0:
                raise
            break
        table[layer] = mean, var, q, weight_var * slope_power
    return Propagation(*table.T)


def edge_of_chaos(fn: Target, bias_var: float) -> EdgeOfChaos:
    """Solve q = weight_var · E[f(√q z)²] + bias_var and weight_var · E[f′(√q z)²] = 1.

    Of several solutions it returns the stable one of least variance or, if none is
    stable, the one of least variance. Where every variance is a solution, as for
    relu without biases, ``var`` is 1.

    Schoenholz et al. 2017, "Deep Information Propagation", arXiv:1611.01232.

    Raises:
        ValueError: If ``fn`` jumps, or there is no solution, as for relu with biases.

    >>> from jaxact import meanfield
    >>> edge = meanfield.edge_of_chaos("tanh", bias_var=0.05)
    >>> round(edge.weight_var, 6), round(edge.var, 6), edge.stable
    (1.760955, 0.570048, True)
    """
    return _edge_of_chaos(curve(fn, 1), _checks.variance("bias_var", bias_var))


class _Layer(NamedTuple):
    mean: float
    var: float
    slope_power: float  # E[f′²]
    growth: float  # q times the derivative of E[f²] in q


@functools.lru_cache(maxsize=4096)
def _layer(f: Curve, q: float) -> _Layer:
    s = sample(f, 0.0, q)
    value, slope = s.values
    growth = s.expect(value * slope * s.z) * math.sqrt(q)
    return _Layer(*moments_of(s), s.expect(slope**2), growth)


@functools.lru_cache(maxsize=256)
def _edge_of_chaos(f: Curve, bias_var: float) -> EdgeOfChaos:
    require_continuous("edge_of_chaos", f)
    noise = max(1e-10, 10 * f.epsilon)
    unstable = []
    for q in _critical_variances(f, bias_var, noise):
        weight_var = 1 / _layer(f, max(q, _NEARLY_ZERO)).slope_power
        # At q = 0 the map's slope is always 1, and what happens just above decides.
        near = q or 1e-3
        stable = weight_var * _layer(f, near).growth <= near * (1 + noise)
        if stable:
            return EdgeOfChaos(weight_var, q, True)
        unstable.append(EdgeOfChaos(weight_var, q, False))
    if not unstable:
        raise ValueError(
            f"edge_of_chaos: no solution for {f.name} at bias_var = {bias_var:g}: with "
            "weights that keep the gradient's size, the variance has no fixed point. "
            "Try another bias_var; relu and its like need 0."
        )
    return unstable[0]


def _critical_variances(f: Curve, bias_var: float, noise: float) -> Iterator[float]:
    """Yield, in rising order, each q that critical weights map to itself."""
    from scipy import optimize  # Slower to import than a gain is to compute.

    def excess(q: float) -> float:
        mean, var, slope_power, _ = _layer(f, q)
        signal = (var + mean * mean) / slope_power if slope_power else math.inf
        return (signal + bias_var) / q - 1

    if bias_var == 0:
        if all(abs(excess(q)) < noise for q in (1e-2, 1.0, 1e2)):
            yield 1.0
        origin = _layer(f, _NEARLY_ZERO)
        if abs(origin.mean) < 1e3 * f.epsilon and origin.slope_power > noise:
            yield 0.0
    last = None  # The last q at which the sign of the excess stood clear of rounding.
    lowest = bias_var * (1 - 1e-3) or 2.0**-14
    for q in np.geomspace(lowest, 1e6 * max(bias_var, 1), 80).tolist():
        try:
            if not noise < abs(excess(q)) < math.inf:
                continue
        except IntegralOverflow:
            return
        if last is not None and excess(last) * excess(q) < 0:
            yield float(optimize.brentq(excess, last, q, xtol=1e-14 * last))
        last = q
