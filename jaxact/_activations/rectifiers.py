"""ReLU and its variants with a corner."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxact._core import backend
from jaxact._core.activation import activation
from jaxact._core.claims import INF, rising
from jaxact._core.derivatives import derivatives
from jaxact._core.roles import IntegerInput
from jaxact._kernels.arithmetic import at_most, times

# Both keep NaN, and turn -0.0 into 0.0. On a CPU the selection is the faster. A GPU's
# compiler fuses the maximum into the matrix product or convolution before it.
_positive_part = backend.either(
    cpu=lambda x: jnp.where(x <= 0, 0, x), portable=lambda x: jnp.maximum(x, 0)
)


@derivatives(lambda x: x > 0)
def rectify(x: Array) -> Array:
    return _positive_part(x)


@activation(
    claims=rising(
        0,
        INF,
        formula="max(0, x)",
        textbook=lambda m, x: m.where(x > 0, x, 0.0),
        slopes=(0, 1),
        kinks={0: 0},
        bounds=(0, 0, 0),
    ),
    keeps="mask",
)
def relu(x: IntegerInput) -> Array:
    """The rectifier, max(0, x). The slope at 0 is 0, and integers stay integers.

    >>> print(jaxact.relu(jnp.array([-1.0, 0.0, 2.0])))
    [0. 0. 2.]

    Nair and Hinton (2010), ICML.
    """
    return rectify(x)


@derivatives(lambda x: (x > 0) & (x < 6))
def _relu6(x: Array) -> Array:
    return at_most(_positive_part(x), 6)


@activation(
    claims=rising(
        0,
        6,
        formula="min(max(0, x), 6)",
        textbook=lambda m, x: m.where(x <= 0, 0.0, m.where(x >= 6, 6.0, x)),
        slopes=(0, 0),
        kinks={0: 0, 6: 0},
        bounds=(0, 0, 0),
    ),
    keeps="mask",
)
def relu6(x: ArrayLike) -> Array:
    """min(max(0, x), 6). The slope at 0 and at 6 is 0.

    >>> print(jaxact.relu6(jnp.array([-1.0, 2.0, 7.0])))
    [0. 2. 6.]

    Howard et al. (2017), arXiv:1704.04861.
    """
    return _relu6(x)


@derivatives(lambda x: 2 * rectify(x))
def _squared_relu(x: Array) -> Array:
    return jnp.square(rectify(x))


@activation(
    claims=rising(
        0,
        INF,
        formula="max(0, x)²",
        textbook=lambda m, x: m.where(x > 0, x, 0.0) ** 2,
        slopes=(0, INF),
        joins={0: 0},
        bounds=(1, 0, 0),
    )
)
def squared_relu(x: ArrayLike) -> Array:
    """max(0, x)². The slope and the second derivative at 0 are 0.

    >>> print(jaxact.squared_relu(jnp.array([-1.0, 3.0])))
    [0. 9.]

    So et al. (2021), arXiv:2109.08668.
    """
    return _squared_relu(x)


@derivatives(
    lambda x, slope: jnp.where(x < 0, slope, 1), lambda x, slope: jnp.where(x < 0, x, 0)
)
def leak(x: Array, slope: Array) -> Array:
    return jnp.where(x < 0, times(x, slope), x)


@activation(
    claims=rising(
        -INF,
        INF,
        formula="x if x ≥ 0, else negative_slope · x",
        textbook=lambda m, x, negative_slope: m.where(x >= 0, x, negative_slope * x),
        slopes=(0.01, 1),
        kinks={0: 1},
        bounds=(1, 1, 0),
    )
)
def leaky_relu(x: ArrayLike, negative_slope: ArrayLike = 0.01) -> Array:
    """x where x ≥ 0, else negative_slope · x. The slope at 0 is 1.

    Args:
        x: The input.
        negative_slope: Any finite number, also above 1 or below 0. The other common
            default is 0.2, as in Keras and most GANs.

    >>> print(jaxact.leaky_relu(jnp.array([-2.0, 3.0]), 0.25))
    [-0.5  3. ]

    Maas et al. (2013), ICML workshop on deep learning for audio, speech and language.
    """
    return leak(x, negative_slope)


@activation(
    claims=rising(
        -INF,
        INF,
        params={"alpha": 0.25},
        formula="x if x ≥ 0, else alpha · x",
        textbook=lambda m, x, alpha: m.where(x >= 0, x, alpha * x),
        slopes=(0.25, 1),
        kinks={0: 1},
        bounds=(1, 1, 0),
    )
)
def prelu(x: ArrayLike, alpha: ArrayLike) -> Array:
    """x where x ≥ 0, else alpha · x, for an alpha that is learned. The slope at 0 is 1.

    Args:
        x: The input.
        alpha: One finite slope, or one for each channel on the trailing axes. It
            usually starts at 0.25.

    >>> print(jaxact.prelu(jnp.array([[-2.0, -2.0]]), jnp.array([0.25, 0.5])))
    [[-0.5 -1. ]]

    He et al. (2015), arXiv:1502.01852.
    """
    return leak(x, alpha)
