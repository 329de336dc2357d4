"""sparsemax and entmax against mpmath and against published values."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from mpmath import mp

import jaxact
from tests.support import oracle
from tests.support.catalogue import normal, wide

pytestmark = pytest.mark.usefixtures("one_device")


def test_published_values():
    # From the README of deep-spin/entmax.
    x = jnp.array([-2, 0, 0.5])
    assert jaxact.sparsemax(x).tolist() == [0, 0.25, 0.75]
    np.testing.assert_allclose(jaxact.entmax(x), [0, 0.3260, 0.6740], atol=5e-5)
    x = jnp.array([-1, 0, 0.5])
    np.testing.assert_allclose(
        jaxact.entmax(x, 1.33), [0.046, 0.3276, 0.6264], atol=5e-5
    )
    slope = jax.grad(lambda alpha: jaxact.entmax(x, alpha)[0])(1.33)
    assert slope == pytest.approx(-0.2562, abs=5e-5)


def rows():
    yield from (normal(24, scale=scale) for scale in (0.01, 0.3, 3))
    yield normal(24) + np.float32(1e6)
    yield np.linspace(0, -1, 24, dtype=np.float32) ** 2
    yield np.zeros(50_000, np.float32)
    yield np.resize(normal(10, scale=1e-4), 50_000)
    yield np.append(np.float32(0.1), np.resize(normal(10, scale=0.01), 49_999))


@pytest.mark.parametrize("alpha", [1 + 2**-12, 1.25, 1.5, 2.0, 3.0, 8.0, "sparsemax"])
@pytest.mark.slow
def test_against_mpmath(alpha, x64):
    """Each entry is within 16 epsilons of the truth, relative to the row's largest."""
    sparsemax = alpha == "sparsemax"
    fn = jaxact.sparsemax if sparsemax else jaxact.get("entmax", alpha=alpha)
    for row in rows():
        true = oracle.entmax(row, 2 if sparsemax else alpha).astype(float)
        for dtype in np.float32, np.float64:
            p = wide(fn(row.astype(dtype)))
            assert abs(p - true).max() <= 16 * np.finfo(dtype).eps * true.max()
            assert (p[true == 0] == 0).all()


def test_entmax_is_softmax_at_alpha_1():
    x = normal(3, 50)
    np.testing.assert_allclose(jaxact.entmax(x, 1.0), jax.nn.softmax(x), 1e-5)


@pytest.mark.parametrize("alpha", [1.0, 1 + 2**-10, 1.5, 2.0, 3.0])
def test_the_derivative_in_alpha(alpha):
    x, h = np.array([0.5, 0.25, 0.125, -0.125, -4], np.float32), mp.mpf(2) ** -30
    with mp.workprec(200):
        true = (oracle.entmax(x, alpha + 2 * h) - oracle.entmax(x, alpha + h)) / h
    for jacobian in jax.jacfwd, jax.jacrev:
        actual = jacobian(jaxact.entmax, 1)(x, alpha)
        np.testing.assert_allclose(actual, true.astype(float), 1e-5, 1e-6)


def test_each_row_may_have_its_own_alpha():
    x, alphas = normal(2, 9), np.array([[1.25], [2.5]], np.float32)
    expected = [
        jaxact.entmax(row, float(a)) for row, (a,) in zip(x, alphas, strict=True)
    ]
    np.testing.assert_allclose(jaxact.entmax(x, alphas), expected, atol=1e-6)


@pytest.mark.parametrize("fn", [jaxact.sparsemax, jaxact.entmax])
def test_huge_logits(fn):
    assert fn(jnp.array([3e38, -3e38, 3e38, 0])).tolist() == [0.5, 0, 0.5, 0]


def test_a_row_too_long_for_float32_to_count():
    np.testing.assert_allclose(jaxact.sparsemax(jnp.zeros(2**25))[0], 2**-25, 1e-6)


def test_the_gradient_at_the_edge_of_the_support():
    """Above alpha = 2, the mass that one entry of two gains has a slope of 1 there."""
    edge = np.float32(-0.1428571343421936)
    x = np.stack([np.zeros(12), edge + np.arange(12) * 2.0**-26], 1).astype(np.float32)
    gradient = jax.grad(lambda x: jaxact.entmax(x, 8.0)[:, 0].sum())(x)
    np.testing.assert_allclose(gradient, [[1, -1]] * 12, 1e-4)


@pytest.mark.parametrize("alpha", [None, 1.5, 4.0])
@pytest.mark.slow
def test_a_fixed_number_of_steps_is_enough_across_devices(alpha):
    """Scores whose gaps grow quickly make each of Newton's steps drop only a few."""
    fn = jaxact.sparsemax if alpha is None else jaxact.get("entmax", alpha=alpha)
    rank = np.arange(2000.0)
    rows = [-np.expm1(rank / scale) / 1e6 for scale in (30, 100, 150)]
    rows += [-((rank / 2000) ** power) for power in (0.1, 1, 4)]
    x = np.float32(rows)
    mesh = jax.make_mesh((2,), ("a",), (jax.sharding.AxisType.Auto,))
    with jax.set_mesh(mesh):
        sharded = fn(jax.device_put(x, jax.P("a")))
    alone = np.asarray(fn(x))
    allowed = 16 * np.finfo("float32").eps * alone.max(1, keepdims=True)
    assert (abs(np.asarray(sharded) - alone) <= allowed).all()
