"""Activations that draw noise. Each takes its PRNG key first."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxact._activations.exponential import SELU_FLOOR
from jaxact._activations.rectifiers import leak
from jaxact._activations.simplex import normalize
from jaxact._core.derivatives import straight_through
from jaxact._core.elementary import UNDERFLOW
from jaxact._core.inputs import POSITIVE, Axis, Domain, check_per_row, resolve_axes
from jaxact._core.registry import register
from jaxact._core.rows import masked, shift
from jaxact._core.wiring import activation


@register(
    "a · (x if kept, else selu(−∞)) + b, keeping mean 0 and variance 1",
    kind="random",
    rate=0.1,
)
@activation(recompute=False, rate=Domain("in [0, 1)", lambda v: (v >= 0) & (v < 1)))
def alpha_dropout(key: Array, x: ArrayLike, rate: ArrayLike) -> Array:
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


@register("x if x ≥ 0, else u · x, with u uniform in [lower, upper]", kind="random")
@activation(recompute=False, ordered=("lower", "upper"))
def rrelu(
    key: Array, x: ArrayLike, lower: ArrayLike = 1 / 8, upper: ArrayLike = 1 / 3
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


def _first_largest(scores: Array, axes: tuple[int, ...]) -> Array:
    """A mask of one largest entry in each row."""
    order = jnp.arange(scores.size).reshape(scores.shape)
    top = scores == jnp.max(scores, axes, keepdims=True, initial=-math.inf)
    rank = jnp.where(top, order, scores.size)
    return top & (rank == jnp.min(rank, axes, keepdims=True, initial=scores.size))


@register("softmax((logits + Gumbel noise) / temperature)", kind="random")
@activation(native=True, temperature=POSITIVE)
def gumbel_softmax(
    key: Array,
    logits: ArrayLike,
    temperature: ArrayLike = 1.0,
    hard: bool = False,
    *,
    axis: Axis = -1,
    where: ArrayLike | None = None,
) -> Array:
    """A relaxed sample from softmax(logits): softmax((logits + g) / temperature).

    The noise g is standard Gumbel. Masks and empty rows behave as in `softmax`. In a
    row with entries at +inf the sample is drawn among those, with gradient 0.

    Args:
        key: A PRNG key.
        logits: Unnormalized log-probabilities.
        temperature: Positive; one value, or one for each row. A low one gives samples
            that are nearly one-hot.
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
    hopeless = d < -UNDERFLOW * lax.stop_gradient(temperature)
    y = normalize(
        masked(masked(d, ~hopeless, 0) / temperature, ~hopeless, -math.inf), axes
    )
    if hard:
        # ceil is 1 for the winner, 0 in an empty row, and keeps NaN.
        y = straight_through(jnp.ceil(y) * _first_largest(d, axes).astype(y.dtype), y)
    return masked(y, where, 0)
