"""Activations that draw noise. Each takes its PRNG key first."""

import dataclasses
import math
from typing import Annotated

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxact._activations.exponential import SELU_FLOOR
from jaxact._activations.rectifiers import leak
from jaxact._core.activation import activation
from jaxact._core.claims import Claims
from jaxact._core.derivatives import derivatives, straight_through
from jaxact._core.roles import FINITE, Axis, Domain, Key, Mask, NonNegative
from jaxact._core.shapes import check_per_row, resolve_axes
from jaxact._kernels.arithmetic import Scalar, over
from jaxact._kernels.exp import UNDERFLOW
from jaxact._kernels.rows import masked, shift
from jaxact._kernels.softmax import softmax

_Rate = Annotated[ArrayLike, Domain("in [0, 1)", lambda v: (v >= 0) & (v < 1))]
_Upper = Annotated[ArrayLike, dataclasses.replace(FINITE, not_below="lower")]


@activation(
    claims=Claims(
        params={"rate": 0.1},
        formula="a · (x if kept, else selu(−∞)) + b, keeping mean 0 and variance 1",
    ),
    keeps="residuals",
)
def alpha_dropout(key: Key, x: ArrayLike, rate: _Rate) -> Array:
    """Dropout for `selu` networks, which keeps mean 0 and variance 1.

    A dropped entry is set to selu's lower limit. Then all are scaled and shifted to
    restore the moments. Skip the call for evaluation.

    Args:
        key: A PRNG key.
        x: The input. NaN stays NaN even if dropped.
        rate: The probability of dropping an entry, in [0, 1).

    >>> x = jax.random.normal(jax.random.key(0), (100_000,))
    >>> print(f"{jaxact.alpha_dropout(jax.random.key(1), x, 0.2).var():.1f}")
    1.0

    Klambauer et al. (2017), arXiv:1706.02515.
    """
    x = jnp.asarray(x)
    dropped = jax.random.uniform(key, x.shape, x.dtype) < rate
    scale = 1 / jnp.sqrt(jnp.asarray((1 - rate) * (1 + SELU_FLOOR**2 * rate), x.dtype))
    kept = jnp.where(dropped & ~jnp.isnan(x), SELU_FLOOR, x)
    return scale * (kept - rate * SELU_FLOOR)


@activation(
    claims=Claims(formula="x if x ≥ 0, else u · x, with u uniform in [lower, upper]"),
    keeps="residuals",
)
def rrelu(
    key: Key, x: ArrayLike, lower: ArrayLike = 1 / 8, upper: _Upper = 1 / 3
) -> Array:
    """`leaky_relu` with a slope drawn for each entry. The slope at 0 is 1.

    For evaluation use `leaky_relu(x, (lower + upper) / 2)`.

    Args:
        key: A PRNG key.
        x: The input.
        lower: The smallest slope; finite.
        upper: The largest slope; finite, and not below `lower`.

    >>> y = jaxact.rrelu(jax.random.key(0), jnp.array([-24.0, 2.0]))
    >>> print(-8 <= y[0] <= -3, y[1])
    True 2.0

    Xu et al. (2015), arXiv:1505.00853.
    """
    x = jnp.asarray(x)
    share = jax.random.uniform(key, x.shape, x.dtype)
    return leak(x, lower + jnp.subtract(upper, lower) * share)


def _cooling(d: Array, temperature: Scalar) -> Array:
    """-d / temperature², in two steps that cannot be merged: the square underflows."""
    return over(jnp.abs(over(d, temperature)), temperature)


@derivatives(lambda d, temperature: 1 / temperature, _cooling)
def _cooled(d: Array, temperature: Scalar) -> Array:
    """d / temperature, for d ≤ 0."""
    return over(d, temperature)


def _first_largest(scores: Array, axes: tuple[int, ...]) -> Array:
    """A mask of one largest entry in each row."""
    order = jnp.arange(scores.size).reshape(scores.shape)
    top = scores == jnp.max(scores, axes, keepdims=True, initial=-math.inf)
    rank = jnp.where(top, order, scores.size)
    return top & (rank == jnp.min(rank, axes, keepdims=True, initial=scores.size))


@activation(
    claims=Claims(formula="softmax((logits + Gumbel noise) / temperature)"),
    keeps="residuals",
)
def gumbel_softmax(
    key: Key,
    logits: ArrayLike,
    temperature: NonNegative = 1.0,
    hard: bool = False,
    *,
    axis: Axis = -1,
    where: Mask = None,
) -> Array:
    """A relaxed sample from softmax(logits): softmax((logits + g) / temperature).

    The noise g is standard Gumbel. Masks and empty rows behave as in `softmax`. In a
    row with entries at +inf the sample is drawn among those, with gradient 0.

    Args:
        key: A PRNG key.
        logits: Unnormalized log-probabilities.
        temperature: At least 0; one value, or one for each row. A low one gives samples
            that are nearly one-hot, and 0 gives that limit.
        hard: Return an exact one-hot sample, with the gradient of the soft one.
        axis: The axis or axes that sum to 1; None for all.
        where: A boolean mask of the entries to include, aligned to the trailing axes.

    >>> logits = jnp.array([0.0, 50.0, 0.0])
    >>> print(jaxact.gumbel_softmax(jax.random.key(0), logits, hard=True))
    [0. 1. 0.]

    Jang et al. (2017), arXiv:1611.01144; Maddison et al. (2017), arXiv:1611.00712.
    """
    axes = resolve_axes("gumbel_softmax", axis, jnp.shape(logits))
    check_per_row("gumbel_softmax", "temperature", temperature, axes)
    # Shifted first, or huge logits would swallow the noise.
    d = shift(logits, axes, where)
    d = shift(d + jax.random.gumbel(key, d.shape, d.dtype), axes, None)
    # Hopeless entries skip the division, whose gradient in the temperature overflows.
    # At a temperature of 0 only the top entry is left, and any divisor will do.
    hopeless = (d < -UNDERFLOW * temperature) | (d == -math.inf)
    if not isinstance(temperature, float):
        temperature = jnp.where(temperature < jnp.finfo(d.dtype).tiny, 1, temperature)
    scores = _cooled(masked(d, ~hopeless, 0), temperature)
    y = softmax(scores, axes, ~hopeless)
    if hard:
        # ceil is 1 for the winner, 0 in an empty row, and keeps NaN.
        y = straight_through(jnp.ceil(y) * _first_largest(d, axes).astype(y.dtype), y)
    return masked(y, where, 0)
