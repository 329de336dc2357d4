"""On 8 devices, JAX's own sharding gives the results of one device."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType

import jaxact
from tests.diagnose.reference import assert_relu, assert_same, normal

X, LABELS = normal(16, 8), np.arange(16, dtype=np.int32) % 8
PARAMS = {
    "w1": normal(8, 16, seed=1),
    "b1": np.float32([0, 0, -50, 0] * 4),
    "alpha": np.float32([0.5, 0, 0, 0.25] * 4),
    "gate": normal(16, 16, seed=2, scale=0.3),
    "w2": normal(16, 8, seed=3, scale=0.1),
}
SPECS = {
    "w1": jax.P(None, "model"),
    "b1": jax.P("model"),
    "alpha": jax.P("model"),
    "gate": jax.P(None, "model"),
    "w2": jax.P(None, "model"),
}


@pytest.fixture(params=[AxisType.Auto, AxisType.Explicit], ids=["auto", "explicit"])
def mesh(request):
    return jax.make_mesh((2, 4), ("data", "model"), (request.param,) * 2)


def shard(mesh, values, specs):
    return jax.device_put(
        values, jax.tree.map(lambda s: jax.NamedSharding(mesh, s), specs)
    )


def dense(x, w):
    explicit = jax.sharding.get_abstract_mesh().explicit_axes
    return jnp.dot(x, w, out_sharding=jax.P("data", "model") if explicit else None)


def model(params, x):
    h = jaxact.prelu(dense(x, params["w1"]) + params["b1"][None], params["alpha"])
    h = jaxact.swiglu(dense(h, params["gate"]), h)
    h = lax.cond(h.sum() < 1e9, jaxact.gelu, jaxact.relu, h)
    return dense(h, params["w2"])


@jax.jit
def train_step(params, x, targets):
    def loss(params):
        return -(jaxact.log_softmax(model(params, x)) * targets).mean()

    return jax.tree.map(lambda p, g: p - g, params, jax.grad(loss)(params))


@pytest.mark.slow
def test_a_data_and_tensor_parallel_training_step(mesh):
    targets = np.eye(8, dtype=np.float32)[LABELS]
    expected = train_step(PARAMS, X, targets)
    specs = SPECS, jax.P("data"), jax.P("data", "model")
    with jax.set_mesh(mesh):
        actual = train_step(*shard(mesh, (PARAMS, X, targets), specs))
    for name, value in actual.items():
        assert len(value.sharding.device_set) == 8
        assert not np.allclose(value, PARAMS[name])
        np.testing.assert_allclose(value, expected[name], rtol=1e-5, atol=1e-6)


def test_softmax_over_a_sharded_axis(mesh):
    @jax.jit
    def with_gradient(x, mask):
        y, pull_back = jax.vjp(lambda x: jaxact.softmax(x, where=mask), x)
        return y, *pull_back(x)

    mask = normal(16, 8, seed=4) > -1
    mask[3], mask[4, :2] = False, False  # A whole row, and one device's part of a row.
    expected = with_gradient(X, mask)
    spec = jax.P("data", "model")
    with jax.set_mesh(mesh):
        actual = with_gradient(*shard(mesh, (X, mask), (spec, spec)))
    assert actual[0].addressable_shards[0].data.shape == (8, 2)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-7)


@pytest.mark.slow
def test_diagnose(mesh):
    expected = jaxact.diagnose(model, PARAMS, X)
    assert expected.layers[0].dead_units.tolist() == [2, 6, 10, 14]
    with jax.set_mesh(mesh):
        sharded = shard(mesh, (PARAMS, X), (SPECS, jax.P("data")))
        assert_same(jaxact.diagnose(model, *sharded), expected)


@pytest.mark.slow
def test_activation_stats(mesh):
    def measure(x, alpha):
        stats = jaxact.activation_stats(lambda x: jaxact.prelu(x, alpha), x)
        return stats.moments.sum(0)  # How a sum is cut into parts does not matter.

    inputs = X, PARAMS["alpha"][:8]
    expected = jax.jit(measure)(*inputs)
    specs = jax.P("data", "model"), jax.P("model")
    with jax.set_mesh(mesh):
        actual = jax.jit(measure)(*shard(mesh, inputs, specs))
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


@pytest.mark.parametrize("relu", [jax.nn.relu, jaxact.relu])
@pytest.mark.parametrize("checked", [True, False])
@pytest.mark.slow
def test_shard_map_gives_the_report_of_one_device(relu, checked):
    def block(params, x, total=lambda v: v):
        h = relu(x @ params["w1"] + params["b1"][None])
        return jnp.tanh(total(h @ params["w2"]))

    params = {name: PARAMS[name] for name in ("w1", "b1", "w2")}
    sharded = jax.shard_map(
        lambda params, x: block(params, x, lambda v: lax.psum(v, "model")),
        mesh=jax.make_mesh((2, 4), ("data", "model"), (AxisType.Auto,) * 2),
        in_specs=(
            {"w1": jax.P(None, "model"), "b1": jax.P("model"), "w2": jax.P("model")},
            jax.P("data"),
        ),
        out_specs=jax.P("data"),
        check_vma=checked,
    )
    real = np.arange(16) % 5 > 0
    report = jaxact.diagnose(sharded, params, X, example_mask=real)
    assert report.layers[0].dead_units.tolist() == [2, 6, 10, 14]
    assert_same(report, jaxact.diagnose(block, params, X[real]))


@pytest.mark.parametrize("combine", [lax.psum, lax.pmean])
@pytest.mark.slow
def test_the_statistics_add_up_over_devices(combine):
    x = X + np.arange(16, dtype=np.float32)[:, None] / 2 - 2
    total = jax.shard_map(
        lambda x: combine(jaxact.activation_stats("relu", x), "data"),
        mesh=jax.make_mesh((8,), ("data",), (AxisType.Auto,)),
        in_specs=jax.P("data"),
        out_specs=jax.P(),
    )
    stats, y = jax.jit(total)(x), np.maximum(x, 0)
    for found in stats, stats.merge(stats):
        actual = found.mean, found.var, found.saturated
        assert actual == pytest.approx((y.mean(), y.var(), np.mean(y == 0)), rel=1e-5)


@pytest.mark.slow
def test_diagnose_on_a_large_sharded_array(mesh):
    x = normal(64, 300, 8)
    with jax.set_mesh(mesh):
        report = jaxact.diagnose(
            jax.nn.relu, shard(mesh, x, jax.P("data", None, "model"))
        )
    assert_relu(*report.layers, x)


def test_a_large_array_under_shard_map():
    x = normal(2**16, 6)
    mesh = jax.make_mesh((2,), ("data",), (AxisType.Auto,))
    spec = jax.P("data")
    sharded = jax.shard_map(jax.nn.relu, mesh=mesh, in_specs=spec, out_specs=spec)
    assert_relu(*jaxact.diagnose(sharded, x).layers, x)


def test_heads_that_devices_divide():
    def heads(w, x):
        return jax.nn.relu((x @ w).reshape(16, -1, 2))

    mesh = jax.make_mesh((4,), ("model",), (AxisType.Auto,))
    spec = jax.P(None, "model")
    sharded = jax.shard_map(heads, mesh=mesh, in_specs=(spec, jax.P()), out_specs=spec)
    w = PARAMS["w1"] * np.float32(np.arange(16) != 5)[None]
    report = jaxact.diagnose(sharded, w, X)
    assert report.layers[0].dead_units.tolist() == [[2, 1]]
    assert_same(report, jaxact.diagnose(heads, w, X))
