import math

import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from hypothesis import strategies as st

import jaxact
from jaxact import testing
from jaxact.testing import _search, strategies

INF = math.inf
DTYPES = ["float64", "float32", "bfloat16", "float16"]
SILU_MINIMUM = -float(scipy.special.lambertw(1 / math.e).real)


def fails(message):
    return pytest.raises(AssertionError, match=message)


def test_range_holds_an_interior_minimum_to_rounding():
    testing.assert_range("silu", SILU_MINIMUM, INF)
    with fails(r"at x = -1\.27\d*, expected -0\.278463\d* to inf, got -0\.27846"):
        testing.assert_range(jax.nn.silu, SILU_MINIMUM + 1e-6, INF)


def test_range_refines_a_narrow_peak_between_the_samples():
    with fails(r"at x = 345\.678"):
        testing.assert_range(lambda x: -abs(x - 345.678), -INF, -1e-4)


def test_range_holds_a_limit_exactly_and_refuses_nan():
    testing.assert_range("sigmoid", 0, 1)
    with fails(r"at x = 16, expected 0 to 1, got 1\.0000001$"):
        testing.assert_range(
            lambda x: jnp.where(x == 16, 1 + 2**-23, jnp.tanh(x) ** 2), 0, 1
        )
    with fails("got nan"):
        testing.assert_range(jnp.sqrt, -INF, INF)
    testing.assert_range(jnp.sqrt, 0, 2, domain=(0, 4))


def test_monotonic():
    testing.assert_monotonic(jnp.tanh)
    testing.assert_monotonic(lambda x: x - jnp.tanh(x))
    testing.assert_monotonic(lambda x: -jnp.exp(x), decreasing=True)
    with fails(
        r"x = -0\.5, expected at least -0\.1004\d*, its value at -1\.5, got -0\.154"
    ):
        testing.assert_monotonic("gelu")
    with fails("expected at most"):
        testing.assert_monotonic("relu", decreasing=True)
    with fails("not monotonic"):  # It falls by less than rounding at each step.
        testing.assert_monotonic(lambda x: 100 - 1e-3 * jnp.tanh(x))
    with fails("not monotonic"):
        testing.assert_monotonic(jnp.tanh, ulp=0)
    with fails("expected a number, got nan"):
        testing.assert_monotonic(jnp.sqrt)


def test_accurate():
    testing.assert_accurate("sigmoid", scipy.special.expit, 5)
    with fails(r"inaccurate value in float32: .* ULP where 0\.5 is allowed"):
        testing.assert_accurate(jnp.tanh, np.tanh, 0.5)
    with fails(r"inaccurate slope in bfloat16: .* got -?0,"):
        testing.assert_accurate(jnp.tanh, "tanh", 1, order=1, dtypes="bfloat16")


@pytest.mark.slow
def test_other_dtypes_orders_and_references():
    testing.assert_range("silu", SILU_MINIMUM, INF, dtypes=DTYPES)
    testing.assert_monotonic(jnp.tanh, dtypes=DTYPES)
    testing.assert_accurate("softplus", jaxact.textbook("softplus"), 5, domain=(0, INF))
    testing.assert_accurate("tanh", "tanh", 6, order=1, units=True)


def test_units_allow_for_a_rounded_inner_expression():
    def fn(x):
        return jnp.exp(0.3 * x)

    testing.assert_accurate(fn, fn, 3, units=True)
    with fails("inaccurate"):
        testing.assert_accurate(fn, fn, 3)


def test_zero_centered():
    testing.assert_zero_centered("tanh")
    testing.assert_zero_centered("elu", tolerance=0.25)
    with fails(r"relu is not zero-centered: expected .* is 0\.398942"):
        testing.assert_zero_centered("relu")


def test_non_saturating():
    testing.assert_non_saturating("relu")
    testing.assert_non_saturating("relu", "right")
    testing.assert_non_saturating("leaky_relu", "both")
    for side in "left", "both":
        with fails("tends to 0 at -inf; at x = -100 it is 0"):
            testing.assert_non_saturating("relu", side)
    with fails(r"-inf and \+inf; at x = 100 it is 9\.8e-05"):
        testing.assert_non_saturating("soft_sign")


def test_self_normalizing():
    testing.assert_self_normalizing(jax.nn.selu)
    with fails(r"collapses with depth; one layer takes them to 0\.399 and 0\.341"):
        testing.assert_self_normalizing("relu")
    with fails(r"depth leads to mean 0\.5"):
        testing.assert_self_normalizing(lambda x: jax.nn.selu(x) + 0.5)


@pytest.mark.parametrize("fn", [jax.nn.softmax, "sparsemax"])
@pytest.mark.slow
def test_simplex_accepts(fn):
    testing.assert_simplex(fn, dtypes=["float32", "float16"])


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (jaxact.textbook("softmax"), r"at x = \[0, 100\], .* got \[0, nan\]"),
        (lambda x: jax.nn.softmax(x) * 1.0001, r"sum to 1\.000[01]"),
        (lambda x: jax.nn.softmax(x, axis=0), "leaves the simplex"),
        (lambda x: 2 * jax.nn.softmax(x) - 1 / x.shape[-1], r", -0\.17\d*\], which"),
        (lambda x: jax.nn.softmax(x)[:, :1], "changes the shape"),
    ],
)
def test_simplex_rejects(fn, message):
    with fails(message):
        testing.assert_simplex(fn)


def test_hypothesis_searches_beyond_the_sweep_and_shrinks():
    def probe(x):
        return f"fails at {x.max():g}" if x.max() >= 3 else None

    with fails("f fails at 3\n"):
        _search.search("f", probe, np.zeros(1), np.dtype("float32"), (-INF, INF))


def test_bad_arguments_are_not_reported_as_failures():
    with pytest.raises(ValueError, match="`low` must not be above"):
        testing.assert_range("relu", 1, 0)
    with pytest.raises(ValueError, match="`ulp` must be at least 0"):
        testing.assert_accurate("relu", "relu", math.nan)
    with pytest.raises(ValueError, match="gives no finite number"):
        testing.assert_accurate("relu", np.log, 1, domain=(-2, -1))
    with pytest.raises(ValueError, match="`side` must be one of"):
        testing.assert_non_saturating("relu", "up")
    with pytest.raises(ValueError, match="not elementwise"):
        testing.assert_monotonic("softmax")


@pytest.mark.parametrize("dtype", DTYPES)
@hypothesis.given(data=st.data())
def test_strategies_give_finite_numbers_of_the_dtype(dtype, data):
    x = data.draw(strategies.floats(dtype, 0.1, 1e300))
    assert 0.1 <= x == float(jnp.dtype(dtype).type(x)) < INF
    for strategy in strategies.arrays(dtype), strategies.logits(dtype):
        array = data.draw(strategy)
        assert array.dtype == dtype
        assert np.isfinite(array.astype(float)).all()


def test_strategies_reach_the_extremes_and_empty_arrays():
    enough = hypothesis.settings(max_examples=500)
    large = hypothesis.find(
        strategies.floats("bfloat16"), lambda x: x > 1e30, settings=enough
    )
    assert large > 1e30
    assert hypothesis.find(
        strategies.arrays(), lambda x: x.size == 0, settings=enough
    ).ndim


def test_assert_simplex_searches_beyond_its_sweep(monkeypatch):
    def explore(name, probe, strategy):  # Shrinking would take seconds.
        _search.require(
            name, probe(hypothesis.find(strategy, lambda _: True).astype(float))
        )

    monkeypatch.setattr("jaxact.testing._simplex.explore", explore)

    def wrong_on_a_drawn_shape(x):
        return jax.nn.softmax(x) * (2 if x.shape == (4, 8) else 1)

    with fails("leaves the simplex"):
        testing.assert_simplex(wrong_on_a_drawn_shape)


def test_monotonic_allows_a_step_back_of_10_ulp():
    def stepping_back(ulps):
        return lambda x: jnp.where(x < 2.5, jnp.float32(3), 3 - ulps * 2.0**-22)

    testing.assert_monotonic(stepping_back(10))
    with fails("is not monotonic"):
        testing.assert_monotonic(stepping_back(11))


def test_a_small_falling_tail_is_not_taken_for_rounding():
    for dtype in "bfloat16", "float16":
        with pytest.raises(AssertionError, match=f"not monotonic in {dtype}"):
            testing.assert_monotonic("gelu", dtypes=dtype, domain=(-9, -3.5))
    with pytest.raises(AssertionError, match="not monotonic in bfloat16"):
        testing.assert_monotonic("gelu", dtypes="bfloat16", domain=(-9, -2.5))
