"""Slopes that a dtype loses, outliers, and sums that neither drift nor overflow."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxact
from tests.diagnose.reference import normal

X = normal(50, 8)


def kinds(report):
    return [finding.kind for finding in report.findings]


def test_a_nan_slope_names_its_cure():
    x = jnp.asarray(X, jnp.float16).at[:3, 0].set(200)
    report = jaxact.diagnose(jax.nn.gelu, x)
    (layer,), (finding,) = report.layers, report.findings
    assert (layer.nan_slopes, layer.max, finding.kind) == (3, 200, "precision")
    assert np.isfinite(layer.mean_slope)
    assert all(
        word in str(finding) for word in ("Layer 0", "float16", "jaxact.swap(model)")
    )
    assert kinds(jaxact.diagnose(jaxact.swap(jax.nn.gelu), x)) == []


@pytest.mark.parametrize(("lost", "expected"), [(3, []), (4, ["precision"])])
def test_one_lost_slope_in_a_hundred_is_a_finding(lost, expected):
    x = jnp.asarray(X / 2, jnp.bfloat16).at[:lost, 0].set(3.5)
    report = jaxact.diagnose(jnp.tanh, x)
    assert (report.layers[0].lost_slopes, kinds(report)) == (lost, expected)
    assert ("jaxact.swap" in str(report)) == bool(expected)
    assert jaxact.diagnose(jaxact.tanh, x).layers[0].lost_slopes == 0


def test_a_precision_finding_says_how_much_of_the_slope_was_lost():
    x = jnp.zeros(X.shape, jnp.bfloat16).at[:25].set(3.5)
    share = 100 / (1 + np.cosh(3.5) ** 2)
    assert (
        f"{share:.2g}% of the summed"
        in jaxact.diagnose(jnp.tanh, x).findings[0].message
    )


def test_a_slope_that_the_dtype_cannot_hold_is_not_lost():
    x = jnp.full((2, 2), 30, jnp.float16)
    assert jaxact.diagnose(jnp.tanh, x).layers[0].lost_slopes == 0


def test_an_unknown_formula_is_compared_with_itself_in_float32():
    x = jnp.full((50, 2), 4, jnp.bfloat16)
    report = jaxact.diagnose(lambda x: jnp.tanh(x) * jnp.tanh(2 * x), x)
    assert report.layers[0].lost_slopes == 100
    assert "@jaxact.activation" in report.findings[0].cure


@pytest.mark.parametrize(
    ("usual", "peak", "expected"),
    [
        (1, 3000, True),
        (1, 1100, True),
        (1, 900, False),
        (0.01, 90, False),
        (0.01, 110, True),
    ],
)
def test_outliers(usual, peak, expected):
    x = np.full((500, 8), usual, np.float32)
    x[7, 3] = peak
    assert ("outliers" in kinds(jaxact.diagnose(jax.nn.relu, x))) == expected


def test_zero_rows_do_not_cancel_saturation():
    x = np.concatenate([50 * np.sign(X), 0 * X])
    assert kinds(jaxact.diagnose(jaxact.tanh, x)) == ["saturated"]


def test_the_dormant_finding_leaves_out_the_dead():
    x = np.tile(np.float32([-1, -1, -1, 1e-4, 1, 1, 1, 1, 1, 1]), (40, 1))
    dead, dormant = jaxact.diagnose(jaxact.relu, x).findings
    assert ("30%" in dead.message, "10%" in dormant.message) == (True, True)


@pytest.mark.parametrize("spread", [0, 0.1])
@pytest.mark.slow
def test_huge_outputs_have_finite_statistics(spread):
    x = np.float32(1e37) * (1 + np.float32(spread) * X)
    report = jaxact.diagnose(jaxact.relu, x)
    true = x.astype(np.float64)
    assert report.layers[0].mean == pytest.approx(true.mean(), rel=1e-6)
    assert report.layers[0].var ** 0.5 == pytest.approx(true.std(), abs=1e31)
    assert kinds(report) == []
    stats = jaxact.activation_stats("relu", x)
    assert stats.merge(stats).mean == pytest.approx(true.mean(), rel=1e-6)
    assert stats.dormant == 0


def test_a_variance_is_finite_where_its_sum_of_squares_is_not():
    x = np.float32(1e19) * np.sign(X)
    stats = jax.jit(lambda x: jaxact.activation_stats("identity", x).var)(x)
    assert stats == pytest.approx(x.var(dtype=np.float64), rel=1e-5)


@pytest.mark.slow
def test_a_million_merges_do_not_drift():
    x = normal(4097, 2) + 1
    one = jaxact.activation_stats("relu", x)
    many = lax.fori_loop(1, 10**6, lambda _, total: total.merge(one), one)
    y = np.maximum(x.astype(np.float64), 0)
    expected = 4097e6, y.mean(), y.var(), np.mean(y == 0)
    actual = many.examples, many.mean, many.var, many.saturated
    assert actual == pytest.approx(expected, rel=1e-5)


def test_the_statistics_as_a_dict():
    def measure(x):
        return jaxact.activation_stats("relu", x).to_dict("h/")

    assert measure(X)["h/var"] == pytest.approx(np.maximum(X, 0).var())
    assert {type(value) for value in measure(X).values()} == {float}
    assert jax.jit(measure)(X) == pytest.approx(measure(X))


@pytest.mark.parametrize(("lost", "expected"), [(24, False), (25, True)])
def test_float32_must_lose_a_quarter_of_the_slopes(lost, expected):
    x = np.ones((100, 2), np.float32)
    x[:lost] = 12
    assert ("precision" in kinds(jaxact.diagnose(jnp.tanh, x))) == expected


@functools.partial(jax.jit, static_argnums=0)
def over_devices(combine, x, real):
    def total(x, real):
        return combine(jaxact.activation_stats("relu", x, example_mask=real), "d")

    return jax.vmap(total, out_axes=None, axis_name="d")(x, real)


def test_a_sum_over_two_devices_keeps_a_small_variance():
    x = np.float32([[[1000]], [[1000.5]]])
    assert over_devices(lax.psum, x, np.ones((2, 1), bool)).var == 0.0625


@pytest.mark.slow
@pytest.mark.parametrize("scale", [2.0**-40, 1, 2.0**60])
@pytest.mark.parametrize("gap", [0, 0.125, 3])
def test_devices_with_uneven_batches_keep_it_too(gap, scale):
    real = np.arange(1000) < np.array([[3], [1000], [77], [0], [513]])
    # With so few bits in x, each device's own sum is exact.
    x = np.float32(scale * (1023.875 + gap * np.indices((5, 1000, 1))[0]))
    stats = over_devices(lax.psum, x, real)
    expected, ulp = x[real].var(dtype=np.float64), float(np.spacing(x.max()))
    for found in stats, stats.merge(stats):
        assert float(found.var) == pytest.approx(expected, rel=1e-5, abs=ulp**2)


@pytest.mark.slow
def test_a_mean_over_three_devices_invents_no_variance():
    x = 1234.567 + normal(3, 4000, 8, scale=0.01)
    stats = over_devices(lax.pmean, x, np.ones((3, 4000), bool))
    assert stats.var == pytest.approx(x.var(dtype=np.float64), rel=1e-2)


def test_steps_in_time_keep_a_small_variance_in_float64(x64):
    def model(x):
        return lax.scan(lambda _, x: (None, jax.nn.relu(x)), None, x)[1]

    (layer,) = jaxact.diagnose(model, 1e10 + np.float64([[[0]], [[0.5]]])).layers
    assert layer.var == pytest.approx(0.0625, rel=1e-9)
