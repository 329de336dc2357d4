"""Every activation under JAX's transformations."""

import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import jet
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxact
from jaxact._activations import RECORDS
from tests.support.catalogue import (
    ROWWISE,
    each,
    inside,
    normal,
    other_settings,
    unary,
    wide,
)

DETERMINISTIC = [r for r in RECORDS if r.kind != "random"]
COLLECTIVE = "all-|collective-|-scatter"


def with_gradient(fn):
    def both(x):
        y, pull_back = jax.vjp(fn, x)
        return y, pull_back(jnp.cos(y))[0]

    return both


def assert_close(actual, expected, tolerance=1e-5):
    def check(a, b):
        np.testing.assert_allclose(wide(a), wide(b), tolerance, tolerance)

    jax.tree.map(check, actual, expected)


@each(DETERMINISTIC)
@pytest.mark.slow
def test_transformations_agree(record):
    fn = unary(record)

    def scanned(x):
        return jax.lax.scan(lambda _, row: (None, fn(row)), None, x)[1]

    @jax.jit
    def run(x):
        forms = fn, jax.vmap(fn), jax.checkpoint(scanned)
        row = x[0]
        _, linear = jax.linearize(fn, row)
        jacobians = jax.jacrev(fn)(row), jax.vmap(linear, out_axes=1)(jnp.eye(4))
        hessians = jax.hessian(fn)(row), jax.jacrev(jax.jacrev(fn))(row)
        return [with_gradient(f)(x) for f in forms], jacobians, hessians

    for first, *others in run(inside(record, normal(200))[:12].reshape(3, 4)):
        for other in others:
            assert_close(other, first)


@each(RECORDS)
@pytest.mark.slow
def test_lowers_for_gpu_and_tpu(record):
    fn = jax.jit(with_gradient(unary(record)))
    x = normal(2, 4, dtype="bfloat16")
    exported = jax.export.export(fn, platforms=["cpu", "cuda", "rocm", "tpu"])(x)
    assert_close(exported.call(x), fn(x), 0)


@each(RECORDS)
@pytest.mark.slow
def test_exports_with_a_symbolic_shape(record):
    spec = jax.ShapeDtypeStruct(
        jax.export.symbolic_shape("batch, 4" if record.name == "glu" else "batch, row"),
        "float32",
    )
    exported = jax.export.export(jax.jit(with_gradient(unary(record))))(spec)
    assert [str(a.shape[0]) for a in exported.out_avals] == ["batch", "batch"]
    if record.kind == "simplex":
        assert_close(exported.call(normal(3, 4)), with_gradient(record)(normal(3, 4)))


@each(RECORDS)
@pytest.mark.slow
def test_sharding(record):
    params = other_settings(record, 0.9)
    params = {name: np.full((1,), v, np.float32) for name, v in params.items()}
    fn, x = with_gradient(unary(record, **params)), normal(8, 8, dtype="bfloat16")
    expected = jax.jit(fn)(x)
    spec = P("a", "b") if record.kind == "elementwise" else P("a", None)
    for kind in AxisType.Auto, AxisType.Explicit:
        mesh = jax.make_mesh((2, 2), ("a", "b"), axis_types=(kind, kind))
        sharded = jax.device_put(x, NamedSharding(mesh, spec))
        forms = [fn]
        if kind == AxisType.Explicit and record.kind != "random":
            forms.append(jax.shard_map(fn, mesh=mesh, in_specs=spec, out_specs=spec))
        with jax.set_mesh(mesh):
            compiled = jax.jit(lambda x, fs=forms: [f(x) for f in fs]).lower(sharded)
            compiled = compiled.compile()
            for result in compiled(sharded):
                assert_close(result, expected, 2**-7)
                assert result[0].sharding.is_equivalent_to(sharded.sharding, 2)
        if record.kind != "random":
            assert not re.search(COLLECTIVE, compiled.as_text())


@each(ROWWISE)
def test_rows_that_stay_on_their_device_need_no_collective(record):
    mesh = jax.make_mesh((2,), ("a",), axis_types=(AxisType.Auto,))
    x = jax.ShapeDtypeStruct(
        (8192, 64), "float32", sharding=NamedSharding(mesh, P("a"))
    )
    compiled = jax.jit(with_gradient(unary(record))).lower(x).compile()
    assert not re.search(COLLECTIVE, compiled.as_text())


@pytest.mark.slow
def test_a_parameter_s_gradient_is_summed_over_devices():
    x, alpha = normal(8, 4), normal(4)
    gradient = jax.grad(lambda alpha, x: jaxact.snake(x, alpha).sum())
    expected = gradient(alpha, x)
    with jax.set_mesh(jax.make_mesh((2,), ("a",), axis_types=(AxisType.Explicit,))):
        mapped = jax.shard_map(gradient, in_specs=(P(), P("a")), out_specs=P())
        for fn in gradient, mapped:
            assert_close(jax.jit(fn)(alpha, jax.device_put(x, P("a"))), expected)


def test_a_weak_type_survives_explicit_sharding():
    with jax.set_mesh(jax.make_mesh((2,), ("a",), axis_types=(AxisType.Explicit,))):
        x = jax.device_put(jnp.full((4, 2), 0.5), P("a"))
        assert jax.typeof(jaxact.gelu(x)) == jax.typeof(x)
        assert jax.typeof(jax.grad(lambda x: jaxact.gelu(x).sum())(x)).shape == x.shape


@pytest.mark.slow
def test_no_tracer_leaks():
    """In a process of its own, since the check runs the garbage collector often."""
    script = """
import jax, jaxact
def loss(x, alpha):
    return jaxact.softmax(jaxact.prelu(x, alpha), where=x > 0)[0].astype("float32")
with jax.checking_leaks():
    print(jax.eval_shape(jax.grad(loss), jax.numpy.ones(3, "bfloat16"), 0.5).size)
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"3"]


@each(RECORDS)
@pytest.mark.slow
def test_a_second_call_does_not_retrace(record):
    x = jnp.ones((5, 2))
    first, second = (unary(record, **other_settings(record, k)) for k in (0.8, 0.9))
    expected = first(x)
    with jax.no_tracing(True):
        assert second(x).shape == expected.shape


@each([r for r in DETERMINISTIC if r.func is not jaxact.identity])
def test_jet_fails_and_gives_no_wrong_numbers(record):
    x = jnp.array([-0.7, 0.3])
    with pytest.raises((KeyError, AttributeError, jax.errors.UnexpectedTracerError)):
        jet.jet(unary(record), (x,), ((x + 1, x),))


def test_jet_passes_through_a_textbook_form():
    _, (slope, bend) = jet.jet(jaxact.textbook("silu"), (0.5,), ((1.0, 0.0),))
    assert_close([slope, bend], [f(jaxact.silu)(0.5) for f in (jax.grad, jax.hessian)])


@pytest.mark.slow
def test_import_has_no_side_effects():
    script = """
import sys, jax
settings, modules = dict(jax.config.values), set(sys.modules)
from jaxact import gelu
assert dict(jax.config.values) == settings
core = ("jaxact._core", "jaxact._activations", "jaxact._jaxpr", "jaxact._kernels")
core += "jaxact", "jax.extend", "jax.experimental", "jax._src"
added = {".".join(m.split(".")[:2]) for m in set(sys.modules) - modules} - set(core)
assert all(m.split(".")[0] in sys.stdlib_module_names for m in added), added
jax.config.update("jax_num_cpu_devices", 3)  # Refused once a backend has started.
print(jax.device_count("cpu"))
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"3"]


@pytest.mark.parametrize("transform", [jax.jacfwd, jax.jacrev])
def test_step_takes_its_slope_from_the_surrogate(transform):
    x = jnp.array([-2.0, 0.5, 3.0])

    def step(x, steepness):
        return jaxact.step(x, 0.5, surrogate=lambda z: jnp.tanh(steepness * z))

    assert step(x, 2.0).tolist() == [0, 1, 1]
    for steepness in 2.0, 0.5:
        slopes = jnp.diag(jax.jit(transform(step))(x, steepness))
        assert_close(slopes, steepness / np.cosh(steepness * (x - 0.5)) ** 2)
    through = transform(lambda x: jaxact.step(x, surrogate=jaxact.identity))(x)
    np.testing.assert_array_equal(through, np.eye(3))


def test_a_surrogate_cannot_disturb_the_value():
    x = jnp.array([-np.inf, -1, 1, np.inf, np.nan], "bfloat16")
    y = jaxact.step(x, surrogate=jnp.log)
    assert y.dtype == x.dtype
    np.testing.assert_array_equal(wide(y), [0, 0, 1, 1, np.nan])
    with pytest.raises(ValueError, match="must be elementwise"):
        jaxact.step(x, surrogate=jnp.sum)
