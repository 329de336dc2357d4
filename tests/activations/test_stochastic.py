"""The activations that draw noise."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

import jaxact
from tests.support.catalogue import normal, wide

KEY = jax.random.key(0)


def test_alpha_dropout_uses_the_published_constants(x64):
    # Klambauer et al. (2017), at rate 0.1.
    a, b, dropped = 0.921284516149712, 0.161970970057570, -1.7580993408473766
    y = np.asarray(jaxact.alpha_dropout(KEY, np.full(100_000, 2.0), 0.1))
    np.testing.assert_allclose(np.unique(y), [a * dropped + b, a * 2 + b], 1e-14)
    assert np.mean(y < 0) == pytest.approx(0.1, abs=0.003)


@pytest.mark.parametrize("rate", [0.05, 0.5, 0.9])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_alpha_dropout_keeps_the_moments(rate, dtype):
    y = wide(jaxact.alpha_dropout(KEY, normal(10**6, dtype=dtype, scale=1), rate))
    assert (y.mean(), y.var()) == pytest.approx((0, 1), abs=0.01)


def test_alpha_dropout_at_rate_0_and_on_nan():
    x = normal(100)
    np.testing.assert_array_equal(jaxact.alpha_dropout(KEY, x, 0.0), x)
    assert np.isnan(jaxact.alpha_dropout(KEY, x * np.nan, 0.9)).all()


def test_rrelu_draws_uniform_slopes():
    x = jnp.full(10_000, -2.0)
    y, slopes = jax.jvp(lambda x: jaxact.rrelu(KEY, x), (x,), (jnp.ones_like(x),))
    np.testing.assert_array_equal(y, x * slopes)
    assert stats.kstest(slopes, stats.uniform(1 / 8, 1 / 3 - 1 / 8).cdf).pvalue > 0.01
    np.testing.assert_array_equal(jaxact.rrelu(KEY, -x), -x)
    assert (jaxact.rrelu(jax.random.PRNGKey(1), x) != y).any()


@pytest.mark.parametrize("offset", [0, 2**23])
def test_gumbel_softmax_samples_the_distribution(offset):
    logits = np.array([1, 0, -1, -np.inf], np.float32)
    rows = np.tile(logits + offset, (50_000, 1))
    y = np.asarray(jaxact.gumbel_softmax(KEY, rows, 3.0, hard=True))
    assert set(np.unique(y)) == {0, 1}
    assert (y.sum(1) == 1).all()
    np.testing.assert_allclose(y.mean(0), special.softmax(logits), atol=0.007)


def test_gumbel_softmax_matches_its_definition(x64):
    x = normal(5, 7)
    scores = (wide(x) + wide(jax.random.gumbel(KEY, x.shape, "float32"))) / 0.5
    y = jaxact.gumbel_softmax(KEY, x, 0.5)
    np.testing.assert_allclose(y, special.softmax(scores, 1), 1e-5)


def test_a_hard_sample_has_the_gradient_of_the_soft_one():
    x = jnp.array([0.5, 0.0, -np.inf, -3e38])

    def gradients(hard, temperature):
        def first(x, temperature):
            return jaxact.gumbel_softmax(KEY, x, temperature, hard)[0]

        return np.hstack(jax.grad(first, (0, 1))(x, temperature))

    np.testing.assert_array_equal(gradients(True, 0.7), gradients(False, 0.7))
    assert (gradients(True, 0.7)[[0, 1, 4]] != 0).all()
    assert np.isfinite([gradients(True, t) for t in (0.7, 1e-10)]).all()
    assert jaxact.gumbel_softmax(KEY, x, hard=True, where=False).tolist() == [0] * 4
