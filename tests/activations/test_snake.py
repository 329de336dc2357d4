"""Snake at any frequency and height, and where its frequency is 0."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import pallas as pl
from mpmath import mp

import jaxact
from jaxact._probe.run import derivative
from jaxact._probe.ulp import error, negligible, sweep, ulp
from tests.support import oracle
from tests.support.catalogue import named, normal, wide

SNAKE = named("snake")


@jax.jit
def results(x, params):
    """The value, the slope, and the derivative in each parameter, entry by entry."""
    spread = {name: jnp.full_like(x, p) for name, p in params.items()}
    y, pull_back = jax.vjp(lambda x, params: jaxact.snake(x, **params), x, spread)
    slope, by = pull_back(jnp.ones_like(y))
    return {"value": y, "slope": slope, **by}


def true_results(x, alpha, beta=None):
    """The same in closed form."""
    b = alpha if beta is None else beta
    square, wave = mp.sin(alpha * x) ** 2, mp.sin(2 * alpha * x)
    found = {"value": x + square / b, "slope": 1 + alpha * wave / b}
    if beta is None:
        return found | {"alpha": x * wave / b - square / b**2}
    return found | {"alpha": x * wave / b, "beta": -square / b**2}


def assert_accurate(x, params):
    """A unit is the most that the true result moves within one ULP of x."""
    exact = {name: mp.mpf(float(p)) for name, p in params.items()}
    actual = results(x, params)
    with mp.workprec(400):
        # A longer step could go once around the ripple, and show no change.
        steps = np.minimum(ulp(x, x.dtype), 1 / abs(float(params["alpha"])))
        points = zip(oracle.exact(x), oracle.exact(steps), strict=True)
        true = [[true_results(v + k, **exact) for k in (0, -h, h)] for v, h in points]
        for what, y in actual.items():
            table = np.array([[found[what] for found in row] for row in true])
            nearest, residual = oracle.split(table[:, 0])
            change = abs(table - table[:, :1]).max(1).astype(float)
            if what == "value" and "beta" in params:  # The ripple may cancel x.
                change = np.maximum(change, ulp(nearest - wide(x), x.dtype))
            found = error(y, nearest, change=change, residual=residual)
            bound = 5 if what == "value" else 6
            assert found.max() <= bound, f"{what} at {x[found.argmax()]!r}"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "params",
    [
        {"alpha": 0.3},
        {"alpha": -7.3e5},
        {"alpha": 1.1, "beta": 1.1},
        {"alpha": 0.9, "beta": -0.91},
        {"alpha": 1.38, "beta": 1.0},  # It just touches 0 at x = -0.845.
        {"alpha": 2.7, "beta": 1e-9},
        {"alpha": 1e-20, "beta": 1e-30},
        {"alpha": 1e25, "beta": 3e38},
    ],
    ids=str,
)
@pytest.mark.slow
def test_against_mpmath(params, dtype, x64):
    troughs = np.pi * (np.array([-3000, -1, 0, 1, 40]) - 0.25)
    angles = np.r_[
        normal(40),
        np.geomspace(1e-6, 1e12, 30) * np.resize([1, -1], 30),
        (troughs[:, None] + [-1e-2, 0, 1e-4]).ravel(),
    ]
    x = (angles / params["alpha"]).astype(dtype)
    assert_accurate(x, {name: np.dtype(dtype).type(p) for name, p in params.items()})


def test_the_closed_forms_are_the_derivatives_of_the_definition():
    for params in {"alpha": 0.7}, {"alpha": 0.7, "beta": -1.3}:
        found = true_results(mp.mpf(1.1), **params)
        value = functools.partial(oracle.value, SNAKE, **params)
        expected = {"value": value(1.1), "slope": mp.diff(value, 1.1)} | {
            n: mp.diff(lambda p, n=n, value=value: value(1.1, **{n: p}), p)
            for n, p in params.items()
        }
        assert found == pytest.approx(expected, rel=1e-12)


def test_a_frequency_of_0_gives_x_and_can_be_learned_from():
    x = sweep("float32", 2**10)
    found = results(x, {"alpha": np.float32(0)})
    np.testing.assert_array_equal(found["value"], x)
    np.testing.assert_array_equal(found["slope"], 1)
    counts = abs(x) > negligible("float32") ** 0.5
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(found["alpha"][counts], x[counts] ** 2)
    ends = jnp.array([-np.inf, np.inf])
    for beta in None, 2.0:
        np.testing.assert_array_equal(jaxact.snake(ends, 0.0, beta), ends)


@pytest.mark.parametrize("alpha", [0.0, 1e-4])
def test_higher_derivatives_in_a_frequency_near_0(alpha):
    """sin²(alpha x) / alpha = alpha x² - alpha³ x⁴ / 3 + ..., here at x = 2."""
    found = [derivative(lambda a: jaxact.snake(2.0, a), n)(alpha) for n in (2, 3)]
    np.testing.assert_allclose(found, [-32 * alpha, -32], 1e-5)


def test_inside_a_kernel_it_rounds_its_angle_alike():
    def kernel(x, y):
        y[...] = jaxact.snake(x[...])

    x = sweep("float32", 2**10)
    call = pl.pallas_call(
        kernel, jax.ShapeDtypeStruct(x.shape, x.dtype), interpret=True
    )
    np.testing.assert_allclose(call(x), jaxact.snake(x), 3e-7)


def test_an_angle_that_overflows_leaves_x():
    x = np.float32([-3e38, 3e38])
    for params in {"alpha": 4.0}, {"alpha": 4.0, "beta": 0.5}:
        found = results(x, params)
        np.testing.assert_array_equal(found["value"], x)
        assert np.isfinite(list(found.values())).all()
