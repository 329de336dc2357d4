"""Adaptive quadrature against a Gaussian, for functions with kinks and jumps.

A panel is split until a polynomial fits the function on it. Every expectation is then a
weighted sum over the same nodes.
"""

import math
from typing import NamedTuple

import numpy as np

from jaxact._probe import panels
from jaxact._probe.curve import Curve
from jaxact._probe.run import Floats, Mask

_GOAL = 1e-12  # Refine down to this relative error, where rounding allows,
_PROMISE = 1e-9  # and refuse to answer above this one.
_MAX_PANELS = 2**18
_MAX_ROUNDS = 40

# The first edges in z, which cover the density until it underflows. None is round.
_Z_EDGES = np.arange(-37, 37.5, 0.5) + 0.0137


class IntegrationError(ValueError):
    """A Gaussian integral that diverges or cannot be resolved."""


class IntegralOverflow(IntegrationError):
    """One that fails because the Gaussian is so wide that the values overflow."""


class Sample(NamedTuple):
    """A quadrature rule for a standard normal ``z``, and a curve's values on it.

    ``values[k]`` is the k-th derivative at ``mean + √var · z``.
    """

    z: Floats
    weights: Floats
    values: Floats

    def expect(self, integrand: Floats) -> float:
        """Return the expectation of ``integrand``, given at the nodes."""
        return float((self.weights * integrand).sum())


def sample(curve: Curve, mean: float, var: float) -> Sample:
    """Return a rule that integrates ``curve`` and its square under N(mean, var)."""
    std = math.sqrt(var)
    where = f"{curve.name} under N({mean:.6g}, {var:.6g})"
    overflow = IntegralOverflow if var + mean * mean > 100 else IntegrationError
    if var + mean * mean > 1e290:
        raise overflow(f"the integral of {where} overflows float64.")
    z = _first_nodes(mean, std)
    values = curve(mean + std * z)
    keep = _before_overflow(z, values)
    z, values = z[keep], values[:, keep]

    for rounds in range(_MAX_ROUNDS + 1):
        x = mean + std * z
        if not (finite := _is_finite(values)).all():
            raise overflow(
                f"cannot integrate {where}: its value or a derivative is not finite "
                f"near x = {x[~finite][abs(z[~finite]).argmin()]:.6g}, so the "
                "integral diverges or is undefined."
            )
        if std == 0:
            return Sample(np.zeros(1), np.ones(1), values[:, 0, :1])
        density = np.exp(-0.5 * z * z) / math.sqrt(2 * math.pi)
        weights = (z[:, -1:] - z[:, :1]) * panels.WEIGHTS * density
        share, error, resolvable = _assess(curve, x, z, weights, values)
        split = resolvable & (error > _GOAL / len(z))
        # A few panels are cut finely, to save rounds. The count is odd, so that the
        # middle of a panel, which may be x = 0, never becomes a node.
        pieces = 63 if split.sum() <= 4 else 7
        crowded = len(z) + pieces * split.sum() > _MAX_PANELS
        if error[split].sum() < _GOAL or crowded or rounds == _MAX_ROUNDS:
            break
        new = panels.nodes(np.linspace(z[split, 0], z[split, -1], pieces + 1, axis=1))
        z = np.concatenate([z[~split], new])
        values = np.concatenate([values[:, ~split], curve(mean + std * new)], axis=1)

    allowed = np.clip(1e3 * curve.epsilon, _PROMISE, 0.05)
    tails = (z[:, 0] < z.min() + 0.25) | (z[:, -1] > z.max() - 0.25)
    if share[tails].sum() > allowed:
        raise overflow(
            f"the integral of {where} diverges or overflows: its square outgrows the "
            f"Gaussian's tail near x = {x[(share * tails).argmax(), 0]:.6g}."
        )
    if error.sum() > allowed:
        cause = (
            "it is too noisy or oscillates too fast"
            if crowded
            else f"it diverges or is singular near x = {x[error.argmax(), 0]:.6g}"
        )
        raise IntegrationError(f"the integral of {where} did not converge: {cause}.")
    return Sample(z.ravel(), weights.ravel(), values.reshape(len(values), -1))


def sample_shaped(curve: Curve, scale: float, shift: float) -> Sample | None:
    """Sample f(scale·z + shift) for a search; None if it cannot be standardized."""
    try:
        s = sample(curve, shift, scale**2)
    except IntegrationError:
        return None
    mean = s.expect(s.values[0])
    noise = curve.epsilon**0.6 * (abs(mean) + curve.size[0])
    return s if s.expect((s.values[0] - mean) ** 2) > noise**2 else None


def _first_nodes(mean: float, std: float) -> Floats:
    if std == 0:
        return np.zeros((1, len(panels.NODES)))
    x = np.r_[panels.EDGES, min(std, 1) * panels.NEAR_ZERO]
    z = (np.r_[-x, x] - mean) / std
    return panels.nodes(np.union1d(_Z_EDGES, z[abs(z) < 36.5]))


def _is_finite(values: Floats) -> Mask:
    """Say at which nodes every derivative has a square that float64 can hold."""
    return np.asarray((abs(values) < 1e150).all(axis=0))


def _before_overflow(z: Floats, values: Floats) -> Mask:
    """Drop far tails in which a formula such as log(1 + eˣ) has overflowed.

    ``sample`` still checks that the integrand has died out where the rest ends.
    """
    bad = z[~_is_finite(values)]
    low, high = bad[bad < -6].max(initial=-np.inf), bad[bad > 6].min(initial=np.inf)
    return np.asarray((z[:, 0] > low) & (z[:, -1] < high))


def _assess(
    curve: Curve, x: Floats, z: Floats, weights: Floats, values: Floats
) -> tuple[Floats, Floats, Mask]:
    """Return each panel's share of the variance, its error, and if splitting helps.

    Errors are relative to the spread of the values, not to their size, so that a
    small variance about a large mean keeps its digits.
    """
    top, bottom = values.max(axis=2), values.min(axis=2)
    # A formula may cancel terms of its typical size, as 1 − tanh² does in the tails.
    magnitude = np.maximum(top, -bottom) + curve.size[:, None]
    noise = min(256 * curve.epsilon, 0.05) * magnitude
    mean = (weights * values).sum(axis=(1, 2))[:, None]
    squares = (weights * (values - mean[..., None]) ** 2).sum(axis=2)
    spread = np.sqrt(squares.sum(axis=1, keepdims=True)) + 1e-150
    reach = np.maximum(top - mean, mean - bottom)

    misfit = panels.misfit(values)
    misfit[misfit < noise] = 0
    # The factor in z covers the derivatives in the mean and variance as well.
    mass = weights.sum(axis=1) * (1 + z[:, 0] ** 2)
    error = (mass * misfit / spread) * (1 + reach / spread)
    # Rounding x moves the value by its slope times an ULP, in a panel of any width.
    rounding = 8 * curve.epsilon * abs(x[:, 0]) * (top - bottom)
    resolvable = misfit * (x[:, -1] - x[:, 0]) > rounding
    return (squares / spread**2).max(axis=0), error.max(axis=0), resolvable.any(axis=0)
