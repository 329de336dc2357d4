"""Moments of an activation under a Gaussian, and the gains that follow from them."""

import functools
import math
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from jaxact._probe.curve import Curve, curve
from jaxact._probe.run import Floats
from jaxact._probe.target import Target
from jaxact.meanfield import _checks
from jaxact.meanfield._gaussian import Sample, sample


class Moments(NamedTuple):
    """A mean and a variance."""

    mean: float
    var: float


def moments(fn: Target, mean: float = 0.0, var: float = 1.0) -> Moments:
    """Return the mean and variance of ``fn(x)`` for x ~ N(mean, var).

    Args:
        fn: An elementwise JAX callable, or a registered name.
        mean: The input's mean.
        var: The input's variance, not negative.

    Raises:
        ValueError: If ``fn`` is not elementwise, or the integral diverges.

    >>> from jaxact import meanfield
    >>> round(meanfield.moments("relu").mean, 6)
    0.398942
    """
    mean, var = _checks.real("mean", mean), _checks.variance("var", var)
    return gaussian_moments(curve(fn), mean, var)


def gain(fn: Target, *, centered: bool = False) -> float:
    """Return E[f(z)²]^-½ for a standard normal z, or Var[f(z)]^-½ if ``centered``.

    Weights of variance gain² / fan_in keep the next pre-activation at variance 1.
    The centered gain is for weights that sum to zero, as in NFNets.

    >>> from jaxact import meanfield
    >>> round(meanfield.gain("relu") ** 2, 9)
    2.0
    """
    if not isinstance(centered, bool | np.bool_):
        raise ValueError(f"centered must be True or False, got {centered!r}.")
    return _gain(curve(fn), centered)


def initializer(
    fn: Target,
    mode: Literal["fan_in", "fan_out", "fan_avg", "fan_geo_avg"] = "fan_in",
    distribution: Literal["truncated_normal", "normal", "uniform"] = "truncated_normal",
    *,
    centered: bool = False,
    **options: Any,
) -> jax.nn.initializers.Initializer:
    """Return a ``(key, shape, dtype)`` initializer of variance gain² / fan.

    It suits the dense or convolution kernel whose input is ``fn``'s output. For relu
    it is He's initializer, and for selu LeCun's.

    Args:
        fn: An elementwise JAX callable, or a registered name.
        mode: Which fan to divide by.
        distribution: What to draw from.
        centered: As in :func:`gain`.
        **options: ``in_axis``, ``out_axis``, ``batch_axis`` and ``dtype``, as in
            ``jax.nn.initializers.variance_scaling``.

    >>> import jax
    >>> from jaxact import meanfield
    >>> meanfield.initializer("gelu")(jax.random.key(0), (3, 3, 16, 32)).shape
    (3, 3, 16, 32)
    """
    scale = gain(fn, centered=centered) ** 2
    return jax.nn.initializers.variance_scaling(scale, mode, distribution, **options)


def variance_slope(fn: Target) -> float:
    """Return the slope at q = 1 of q → gain² · E[f(√q z)²].

    Each layer multiplies a small error in the variance by this, so above 1 the gain
    is unstable with depth.

    >>> from jaxact import meanfield
    >>> round(meanfield.variance_slope("silu"), 4)
    1.1726
    """
    return _variance_slope(curve(fn))


@functools.lru_cache(maxsize=4096)
def gaussian_moments(f: Curve, mean: float, var: float) -> Moments:
    """Return the moments of a compiled activation under N(mean, var)."""
    return moments_of(sample(f, mean, var))


def moments_of(s: Sample) -> Moments:
    """Return the moments of the sampled values."""
    # Measuring from one of the values makes the variance of a constant exactly 0.
    origin = float(s.values[0, s.weights.argmax()])
    offset = s.values[0] - origin
    shift = s.expect(offset)
    return Moments(origin + shift, s.expect((offset - shift) ** 2))


def moments_jacobian(s: Sample, var: float) -> Floats:
    """Return the derivatives of the output's (mean, var) in the input's.

    They come from differentiating the density, not the activation, so they count
    its jumps and ignore any surrogate slope.
    """
    mean, spread = moments_of(s)
    centered = s.values[0] - mean
    scores = s.z / math.sqrt(var), (s.z**2 - 1) / (2 * var)
    outputs = centered, centered**2 - spread
    return np.array([[s.expect(y * score) for score in scores] for y in outputs])


def _gain(f: Curve, centered: bool) -> float:
    mean, var = gaussian_moments(f, 0.0, 1.0)
    power = var if centered else var + mean**2
    if power == 0:
        raise ValueError(
            f"{f.name} has no gain: it is {'constant' if centered else 'zero'} "
            "under N(0, 1), so no scale brings it to 1."
        )
    return 1 / math.sqrt(power)


@functools.lru_cache(maxsize=256)
def _variance_slope(f: Curve) -> float:
    s = sample(f, 0.0, 1.0)
    return _gain(f, False) ** 2 * s.expect(s.values[0] ** 2 * (s.z**2 - 1)) / 2
