"""The softmax family: accuracy, masks, infinities and small gradients."""

import contextlib
import functools

import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import strategies as st
from jax.test_util import check_grads

import jaxact
from jaxact import testing
from jaxact._probe.ulp import error
from tests.support import oracle
from tests.support.catalogue import ROWWISE, SIMPLEX, each, normal, unary, wide

INF, NAN = np.inf, np.nan


def sign(record):
    """-1 for a function that prefers the smallest entry."""
    low, high = record(np.array([0, 9], np.float32))
    return 1 if high > low else -1


def oriented(record, **params):
    """The function, and what it gives an entry of probability 0."""
    direction = sign(record) if record.kind == "simplex" else 1
    nothing = -INF if record.func is jaxact.log_softmax else 0
    return lambda x: unary(record, **params)(direction * x), nothing


def probabilities(record, **params):
    fn, nothing = oriented(record, **params)
    return (lambda x: jnp.exp(fn(x))) if nothing else fn


def hard_rows(length, dtype):
    """Random rows, and rows whose equal small terms make every addition round alike."""
    rng, low = np.random.default_rng(0), np.log(np.finfo(dtype).eps)
    levels = np.append(rng.uniform(low - 3, 0, 8), low - 0.75)
    flat = np.repeat(levels[:, None], length, 1)
    flat[:, 0], flat[::2, 1] = 0, -1e-3
    spread = rng.standard_normal((4, length)) * np.array([[0.1], [1], [5], [15]])
    return np.concatenate([flat, spread]).astype(dtype)


@each([r for r in SIMPLEX if r.claims.textbook])
@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float16"])
def test_rows_of_128_match_mpmath(record, dtype, x64):
    narrow = np.dtype(dtype).itemsize == 2
    shifted = hard_rows(128, "float32" if narrow else dtype).astype(dtype)
    x = shifted * np.array(sign(record), dtype)
    true, residual = np.stack([oracle.on_row(record, row) for row in x], 1)
    distance = wide(shifted).max(1, keepdims=True) - wide(shifted)
    bound = 0.6 if narrow else 8 + distance
    if not narrow and record.func is jaxact.log_softmax:
        # The top entry is the log of 1 plus the others, and is as accurate as they are.
        runner_up = np.sort(distance, 1)[:, 1:2]
        bound = np.where(distance == 0, 8 + runner_up, 8)
    # XLA adds differently in a small array, in a large one, and down columns.
    many = np.tile(x, (64, 1))
    for y in record(x), record(many)[-len(x) :], record(many.T, axis=0).T[: len(x)]:
        assert (np.asarray(error(y, true, residual=residual)) <= bound).all()


def flat_rows(count, length):
    """Rows [0, -c, -c, ...], in which every addition rounds the same way."""
    x = np.repeat(np.linspace(0, -17, count, dtype=np.float32)[:, None], length, 1)
    x[:, 0] = 0
    return x


@pytest.mark.parametrize(
    ("count", "length"), [(30, 32), (2, 1000), (1048, 1000), (13, 70_000), (4, 10**6)]
)
@pytest.mark.parametrize("form", [contextlib.nullcontext, jaxact.portable])
@pytest.mark.slow
def test_the_error_of_softmax_in_any_layout(count, length, form, x64):
    x = flat_rows(count, length)
    true = np.exp(wide(x)) / np.exp(wide(x)).sum(1, keepdims=True)
    # A tree sum has the larger bound. A CPU adds up a small array more carefully.
    bound = 8 if x.size < 2**16 and jax.default_backend() == "cpu" else 24
    columns = np.ascontiguousarray(x.T)
    with form():
        transposed = jax.jit(lambda x: jaxact.softmax(x.T))(columns)
        results = jaxact.softmax(x), jaxact.softmax(columns, axis=0).T, transposed
    for y in results:
        assert (np.asarray(error(y, true)) <= bound - x).all()


@pytest.mark.parametrize(("count", "length"), [(256, 32), (9, 1000), (2, 4096)])
@pytest.mark.parametrize("form", [contextlib.nullcontext, jaxact.portable])
@pytest.mark.slow
def test_the_error_of_the_smallest_tree_sums(count, length, form, x64, one_device):
    x = flat_rows(count, length)
    true = np.exp(wide(x)) / np.exp(wide(x)).sum(1, keepdims=True)
    with form():
        results = [jaxact.softmax(x), jaxact.softmax(x, where=np.ones(length, bool))]
        results.append(jaxact.softmax(np.ascontiguousarray(x.T), axis=0).T)
    for y in results:
        assert (np.asarray(error(y, true)) <= 24 - x).all()


@each(SIMPLEX)
@pytest.mark.slow
def test_a_long_row_with_one_large_entry_sums_to_1(record, one_device):
    x = np.zeros((3, 50_000), np.float32)
    x[:, 0] = 0.9, 0.5, 1.9
    np.testing.assert_allclose(wide(probabilities(record)(x)).sum(1), 1, 0, 1e-5)


@pytest.mark.parametrize("copies", [1, 2**15])
def test_an_entry_that_underflowed_is_not_masked(copies):
    x = jnp.tile(jnp.array([-110.0, 0.0]), (copies, 1))
    gradient = jax.grad(lambda x: -jnp.log(jaxact.softmax(x)[0, 0]))(x)
    assert (gradient[0] != 0).all()
    assert (gradient[1:] == 0).all()


@pytest.mark.parametrize("shape", [(2, 333), (700, 100)])
@each([r for r in SIMPLEX if r.claims.textbook])
@pytest.mark.slow
def test_derivatives_on_rows_that_take_a_faster_path(record, shape):
    x, plain = normal(*shape), jaxact.textbook(record.name)

    def orders(fn):
        gradient = jax.grad(lambda x: (fn(x) ** 2 * jnp.cos(x)).sum())
        return fn(x), *jax.jvp(gradient, (x,), (jnp.sin(x),))

    for ours, expected in zip(
        *jax.jit(lambda: (orders(record), orders(plain)))(), strict=True
    ):
        np.testing.assert_allclose(ours, expected, 1e-4, 1e-4 * abs(expected).max())


def test_narrow_sums_are_taken_in_float32():
    y = jaxact.softmax(jnp.zeros(70_000, "float16"))
    assert set(np.asarray(y).tolist()) == {float(np.float16(1 / 70_000))}


@pytest.mark.slow
def test_small_results_survive():
    x, small = jnp.array([20.0, 0.0]), 2.0611536e-9
    np.testing.assert_allclose(jaxact.log_softmax(x)[0], -small, 1e-6)
    for jacobian in jax.jacfwd, jax.jacrev:
        for fn in jaxact.softmax, jaxact.log_softmax, jaxact.get("entmax", alpha=1.0):
            np.testing.assert_allclose(jacobian(fn)(x)[0], [small, -small], 1e-5)


@each(SIMPLEX)
@pytest.mark.slow
def test_a_fused_multiplication_does_not_upset_the_maximum(record):
    fn = probabilities(record)
    x = np.array([1e11, 0], np.float32)
    for rows in x, np.tile(x, (2**15, 1)):
        assert (np.asarray(jax.jit(lambda v: fn(v * 0.3))(rows)) == [1, 0]).all()


@each(ROWWISE)
@pytest.mark.slow
def test_sums_to_1(record):
    testing.assert_simplex(probabilities(record))


@each(SIMPLEX)
@hypothesis.given(
    st.lists(st.integers(-(2**12), 2**12), min_size=6, max_size=6),
    st.integers(-(2**20), 2**20),
)
def test_keeps_order_and_ignores_a_shift(record, numbers, offset):
    fn, _ = oriented(record)
    x = np.sort(np.array(numbers, np.float32)) / 256
    assert (np.diff(fn(x)) >= 0).all()
    np.testing.assert_array_equal(fn(x + np.float32(offset / 256)), fn(x))


@each(SIMPLEX)
@pytest.mark.slow
def test_axes(record):
    x = normal(2, 3, 4)
    rows = np.moveaxis(x, 1, 0).reshape(3, 8)
    expected = np.moveaxis(np.reshape(record(rows), (3, 2, 4)), 0, 1)
    np.testing.assert_allclose(record(x, axis=(0, -1)), expected, 1e-5, 1e-6)
    np.testing.assert_array_equal(record(x, axis=[0, -1]), record(x, axis=(0, -1)))
    np.testing.assert_allclose(
        record(x, axis=None).ravel(), record(x.ravel()), 1e-5, 1e-6
    )
    assert probabilities(record)(3.0) == 1


@functools.cache
def special_rows(record, copies):
    """Value, tangent and gradient on rows that each hold a special case."""
    x = np.array(
        [
            [0.5, 0.25, -INF, NAN],
            [0.5, 0.25, -INF, INF],
            [-INF, -INF, -INF, 1],
            [INF, 3.4028235e38, INF, 0],
            [NAN, 0, 1, 2],
        ],
        np.float32,
    )
    fn, nothing = oriented(record, where=np.array([True, True, True, False]))
    # What arrives for an excluded entry must reach no other.
    arriving = np.tile(np.array([1, -2, INF, NAN], np.float32), (5 * copies, 1))

    @jax.jit
    def run(x):
        y, tangent = jax.jvp(fn, (x,), (arriving,))
        return y, tangent, jax.vjp(fn, x)[1](arriving)[0]

    return nothing, *(np.asarray(a)[:5] for a in run(np.tile(x, (copies, 1))))


@each(ROWWISE)
@pytest.mark.parametrize("copies", [1, 2**12])
@pytest.mark.slow
def test_masks_and_infinities(record, copies):
    nothing, y, tangent, gradient = special_rows(record, copies)
    p = np.exp(y) if nothing else y
    assert (y[:2, 2:] == nothing).all()
    assert (y[2] == nothing).all()
    assert (y[:, 3] == nothing).all()
    np.testing.assert_allclose(p[[0, 1, 3]].sum(1), 1, 1e-6)
    assert np.isnan(y[4, :3]).all()
    for derivative in tangent, gradient:
        assert (derivative[:, 3] == 0).all()
        assert (derivative[:4, 2] == 0).all()
        assert (derivative[2:4] == 0).all()
        assert np.isfinite(derivative[:2]).all()
        assert np.isnan(derivative[4, :3]).all()
    if record.kind == "simplex":
        np.testing.assert_allclose(p[3], [0.5, 0, 0.5, 0], 1e-6)
        alone, pull_back = jax.vjp(oriented(record)[0], jnp.array([0.5, 0.25]))
        np.testing.assert_allclose(y[:2, :2], [alone] * 2, 1e-5)
        (expected,) = pull_back(jnp.array([1.0, -2.0]))
        np.testing.assert_allclose(gradient[:2, :2], [expected] * 2, 1e-5)


@each(ROWWISE)
@pytest.mark.slow
def test_derivatives_match_differences(record, x64):
    fn = jax.jit(unary(record))
    x = np.array([[0.3, -0.1, 0.3, -3.0, 0.05]])
    check_grads(fn, (x,), order=2, modes=["rev"], eps=1e-5, atol=1e-7, rtol=1e-7)


BOTH_FORMS = pytest.mark.parametrize("form", [contextlib.nullcontext, jaxact.portable])


@BOTH_FORMS
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_small_gradient_survives_the_rounded_output(dtype, form):
    x = jnp.array([0, 20, 1], dtype)
    small = np.exp([-20, -19])
    with form():
        for jacobian in jax.jacfwd, jax.jacrev:
            found = wide(jax.jit(jacobian(jaxact.softmax))(x)[1])
            expected = [-small[0], small.sum(), -small[1]]
            np.testing.assert_allclose(found, expected, 2 * float(jnp.finfo(dtype).eps))


@BOTH_FORMS
@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("where", [None, np.array([True, True, True])])
def test_an_infinite_cotangent_on_a_zero_is_dropped_or_shows(where, dtype, form):
    underflows = -110 if dtype == "float32" else -18
    x = jnp.array([[0, 0, -INF], [0, 0, underflows], [INF, INF, 0]], dtype)
    with form():
        y, pull_back = jax.vjp(lambda x: jaxact.softmax(x, where=where), x)
        gradient = wide(pull_back(jnp.array([[1, -1, INF]] * 3, dtype))[0])
    assert y.tolist() == [[0.5, 0.5, 0]] * 3
    # With no mask, the output alone does not tell -inf from an underflow.
    np.testing.assert_array_equal(gradient[0], NAN if where is None else [0.5, -0.5, 0])
    assert np.isnan(gradient[1]).all()
    assert (gradient[2] == 0).all()


@each([r for r in SIMPLEX if r.claims.textbook])
def test_nan_spoils_its_own_row_of_a_large_array(record):
    x = normal(2048, 64)
    x[1, 0] = x[3, 33] = x[5, -1] = NAN
    spoiled = np.isnan(record(x))
    assert spoiled[[1, 3, 5]].all()
    assert spoiled.sum() == 3 * 64
