import math

import jax.numpy as jnp
import mpmath
import numpy as np
import pytest

import jaxact
from jaxact import meanfield


def test_moment_map_scales_the_input_moments():
    mapped = meanfield.moment_map("identity", 2.0, 3.0, omega=-0.5, tau=1.5)
    assert mapped == pytest.approx((-1.0, 4.5))


@pytest.mark.parametrize(
    ("fn", "tau", "verdict", "mean", "var"),
    [
        ("identity", 1, "marginal", 0, 1),
        ("identity", 1 + 1e-4, "explodes", math.nan, math.inf),
        ("identity", 1 - 1e-4, "collapses", 0, 0),
        ("relu", 1, "collapses", 0, 0),
        ("relu", 1 / (0.5 - 0.5 / math.pi), "marginal", (math.pi - 1) ** -0.5, 1),
        ("relu", 4, "explodes", math.nan, math.inf),
        ("sigmoid", 1, "collapses", 0.5, 0),
        ("tanh", 1, "collapses", 0, 0),  # As 1 / depth,
        ("hard_tanh", 1, "collapses", 0, 0),  # and as 1 / log(depth).
        ("step", 1, "attracted", 0.5, 0.25),
        (jnp.exp, 1, "explodes", math.nan, math.inf),
        (jnp.zeros_like, 1, "collapses", 0, 0),
        (lambda x: 1e4 * jnp.sign(x), 1, "attracted", 0, 1e8),
        # (0, 1) is a fixed point of this one, but repels.
        (lambda x: (x * x - 1) / math.sqrt(2), 1, "explodes", math.nan, math.inf),
    ],
)
def test_verdicts(fn, tau, verdict, mean, var):
    point = meanfield.fixed_point(fn, tau=tau)
    assert point.verdict == verdict
    assert (point.mean, point.var) == pytest.approx(
        (mean, var), 1e-14, 1e-9, nan_ok=True
    )


@pytest.mark.parametrize(
    ("fn", "omega", "tau"), [("selu", 0.1, 1.1), ("elu", -0.8, 1.5), ("sigmoid", 1, 1)]
)
def test_the_limit_is_that_of_plain_iteration(fn, omega, tau):
    moments = 0.0, 1.0
    for _ in range(150):
        moments = meanfield.moment_map(fn, *moments, omega=omega, tau=tau)
    point = meanfield.fixed_point(fn, omega=omega, tau=tau)
    assert (point.mean, point.var) == pytest.approx(moments, abs=1e-9)


def test_the_jacobian_is_that_of_the_map_jumps_included():
    def fn(x):
        return jaxact.tanh(x) + jaxact.step(x, 0.4)

    options = {"omega": 0.3, "tau": 1.2}
    point = meanfield.fixed_point(fn, **options)

    def mapped(offset):
        moments = np.add((point.mean, point.var), offset)
        return np.array(meanfield.moment_map(fn, *moments, **options))

    columns = [(mapped(h) - mapped(-h)) / 2e-4 for h in 1e-4 * np.eye(2)]
    np.testing.assert_allclose(point.jacobian, np.transpose(columns), atol=1e-7)
    with pytest.raises(ValueError, match="read-only"):
        point.jacobian[0, 0] = 0


def test_a_cycle_is_an_error():
    with pytest.raises(ValueError, match="did not converge"):
        meanfield.fixed_point(lambda x: jaxact.tanh(x) + 0.5, omega=-3)


def test_bad_arguments():
    with pytest.raises(ValueError, match="var must not be negative"):
        meanfield.moment_map("selu", 0, -1, tau=0)
    with pytest.raises(ValueError, match="tau must not be negative"):
        meanfield.moment_map("selu", 0, 0, tau=-1)
    with pytest.raises(ValueError, match="tau must be positive"):
        meanfield.fixed_point("selu", tau=0)


def test_a_bounded_function_does_not_explode_however_far_its_bound():
    point = meanfield.fixed_point(lambda x: jnp.clip(2 * x, -5000, 5000))

    def clipped_variance(var):  # of clip(z, -c, c) for z ~ N(0, 4 var)
        c = 5000 / mpmath.sqrt(4 * var)
        inner = mpmath.erf(c / mpmath.sqrt(2)) - 2 * c * mpmath.npdf(c)
        return 4 * var * inner + 5000**2 * 2 * mpmath.ncdf(-c)

    true = mpmath.findroot(lambda var: clipped_variance(var) - var, 2e7)
    assert (point.verdict, point.var) == ("attracted", pytest.approx(float(true), 1e-8))
    # Nor does one that grows more slowly than its input.
    root = meanfield.fixed_point(lambda x: 1e4 * jnp.sign(x) * jnp.sqrt(abs(x)))
    assert root.var == pytest.approx(1e16 * 2 / math.pi, 1e-6)
