"""Softmax with a sink: one more score in each row, whose share is dropped."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

import jaxact
from jaxact._jaxpr import programs
from jaxact._probe.ulp import error
from tests.activations.test_simplex import flat_rows, hard_rows
from tests.support import oracle
from tests.support.catalogue import named, normal, wide
from tests.support.models import kept

INF, NAN = np.inf, np.nan


def with_sink(x, sink, **options):
    return jaxact.softmax(x, sink=sink, **options)


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float16"])
@pytest.mark.slow
def test_rows_match_mpmath(dtype, x64):
    narrow = np.dtype(dtype).itemsize == 2
    work = "float32" if narrow else dtype
    x = hard_rows(128, work).astype(dtype)
    sink = np.resize([-30, -1.3, 0, 0.4, 9.1], (len(x), 1)).astype(work)
    rows = zip(x, wide(sink[:, 0]), strict=True)
    true = [oracle.on_row(named("softmax"), row, sink=s) for row, s in rows]
    true, residual = np.stack(true, 1)
    distance = np.maximum(wide(x).max(1, keepdims=True), wide(sink)) - wide(x)
    # XLA adds differently in a small array, in a large one, and down columns.
    many, sinks = np.tile(x, (64, 1)), np.tile(sink, (64, 1))
    for y, c in (
        (with_sink(x, sink), 8),
        (with_sink(many, sinks), 24 if dtype == "float32" else 8),
        (with_sink(many.T, sinks.T, axis=0).T, 24 if dtype == "float32" else 8),
    ):
        found = np.asarray(error(y[: len(x)], true, residual=residual))
        assert y.dtype == x.dtype
        assert (found <= (0.6 if narrow else c + distance)).all()


@pytest.mark.slow
def test_rows_of_a_million(x64):
    x, sink = flat_rows(4, 10**6), np.float32(-0.7)
    e = np.exp(wide(x))
    true = e / (np.exp(wide(sink)) + e.sum(1, keepdims=True))
    assert (np.asarray(error(with_sink(x, sink), true)) <= 24 - x).all()
    with jaxact.portable():
        assert (np.asarray(error(with_sink(x, sink), true)) <= 8 - x).all()


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (2, 3, 110, 100)])
@pytest.mark.slow
def test_two_orders_of_derivatives_are_those_of_a_longer_row(shape):
    x, sink = normal(*shape), normal(3, 1, 1)
    where = np.tri(*shape[2:], -1, dtype=bool)  # The first row has no entry left.

    def joined(x, sink, where):
        column = jnp.broadcast_to(sink, (*shape[:3], 1))
        scores = jnp.concatenate([jnp.where(where[None, None], x, -INF), column], -1)
        return jax.nn.softmax(scores)[..., :-1]

    def orders(fn):
        gradient = jax.grad(lambda a: (fn(*a, where=where) ** 2 * jnp.cos(x)).sum())
        along = jnp.sin(x), jnp.cos(sink)
        first = jax.jvp(lambda *a: fn(*a, where=where), (x, sink), along)
        return jax.tree.leaves([first, jax.jvp(gradient, ((x, sink),), (along,))])

    found = jax.jit(lambda: (orders(with_sink), orders(joined)))()
    for ours, expected in zip(*found, strict=True):
        np.testing.assert_allclose(ours, expected, 1e-4, 1e-4 * abs(expected).max())


@pytest.mark.parametrize("jacobian", [jax.jacfwd, jax.jacrev])
def test_small_gradients_survive(jacobian):
    small = 2.0611536e-9  # e^-20, whether the score or the sink has rounded to 1.
    for x, sink in (20.0, 0.0), (0.0, 20.0):
        found = jacobian(lambda x, s: with_sink(x[None], s)[0], (0, 1))(
            jnp.array(x), sink
        )
        np.testing.assert_allclose(found, [small, -small], 1e-5)


@pytest.mark.parametrize("copies", [1, 2**12])
def test_masks_and_infinities(copies):
    cases = [  # The scores, of which the last is masked; the sink; the result.
        ([0, 0, NAN], np.log(2), [0.25, 0.25, 0]),
        ([0, -INF, INF], 0, [0.5, 0, 0]),
        ([0, 0, 0], -INF, [0.5, 0.5, 0]),
        ([-INF, -INF, 0], 0, [0, 0, 0]),
        ([-INF, -INF, 0], -INF, [0, 0, 0]),
        ([0, 3e38, 0], INF, [0, 0, 0]),
        ([INF, 0, 0], 3e38, [1, 0, 0]),
        ([INF, 0, 0], INF, [0.5, 0, 0]),
        ([NAN, 0, 0], 0, [NAN, NAN, 0]),
    ]
    x, sink, expected = (
        np.tile(np.float32(v).reshape(len(cases), -1), (copies, 1))
        for v in zip(*cases, strict=True)
    )
    arriving = np.where(x == -INF, INF, np.float32([1, -2, NAN]))
    where = np.array([True, True, False])
    y, pull_back = jax.vjp(lambda *a: with_sink(*a, where=where), x, sink)
    np.testing.assert_allclose(y, expected, 1e-6)
    gradients = np.concatenate(pull_back(arriving), 1)[: len(cases)]
    # p (g - Σ p g), where the sink's g is 0.
    ordinary = [[5 / 16, -7 / 16, 0, 1 / 8], [0.25, 0, 0, -0.25], [0.75, -0.75, 0, 0]]
    np.testing.assert_allclose(gradients[:3], ordinary, 1e-6)
    np.testing.assert_array_equal(gradients[3:], [[0] * 4] * 5 + [[NAN, NAN, 0, NAN]])


def test_a_fused_multiplication_does_not_upset_the_maximum():
    run = jax.jit(lambda x, sink: with_sink(x * 0.3, sink * 0.3))
    for copies in 1, 2**15:
        x = np.tile(np.float32([[1e11, 0], [1, 0]]), (copies, 1))
        sink = np.tile(np.float32([[0], [1e11]]), (copies, 1))
        assert run(x, sink)[:2].tolist() == [[1, 0], [0, 0]]


def test_any_axes():
    x, sink = normal(2, 3, 4), normal(3, 1)
    e = np.exp(wide(x))
    expected = e / (np.exp(wide(sink)) + e.sum((0, 2), keepdims=True))
    np.testing.assert_allclose(with_sink(x, sink, axis=(0, 2)), expected, 1e-6)
    np.testing.assert_allclose(with_sink(x, 0, axis=None), e / (1 + e.sum()), 1e-6)
    assert with_sink(1.0, 1.0) == 0.5
    assert jax.grad(lambda s: with_sink(jnp.ones((2, 0)), s).sum())(1.0) == 0


def test_complex_scores():
    z = np.complex64([0.5 + 0.25j, -1.5 - 0.5j])
    expected = np.exp(z) / (np.exp(0.3) + np.exp(z).sum())
    np.testing.assert_allclose(with_sink(z + 200, 200.3), expected, 1e-4)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_it_keeps_one_array_and_joins_none(dtype):
    x, sink = jnp.ones((4, 1000), dtype), jnp.ones((4, 1))
    assert kept(with_sink, x, sink) <= 1.02  # The rest is a few numbers for each row.
    jaxpr = jax.make_jaxpr(lambda *a: jax.vjp(with_sink, *a)[1](x))(x, sink)
    assert "concatenate" not in set(map(programs.kind, programs.equations(jaxpr)))


@pytest.mark.slow
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
@pytest.mark.parametrize("spec", [P("a", "b", None), P(None, "a", "b")])
def test_heads_and_keys_may_be_sharded(kind, spec):
    x, sink = normal(2, 4, 8), normal(4, 1)
    run = jax.jit(jax.grad(lambda *a: jnp.square(with_sink(*a)).sum(), (0, 1)))
    expected = run(x, sink)
    with jax.set_mesh(jax.make_mesh((2, 2), ("a", "b"), axis_types=(kind, kind))):
        for layout in P(), P(spec[1]):
            found = run(jax.device_put(x, spec), jax.device_put(sink, layout))
            for a, b in zip(found, expected, strict=True):
                np.testing.assert_allclose(a, b, 1e-5, 1e-7)
