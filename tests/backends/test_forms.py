"""Which form is chosen, and what the portable one holds.

`pytest --portable` runs every other test in that form too.
"""

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxact
from jaxact._activations import RECORDS
from jaxact._jaxpr import programs
from jaxact._probe.run import value_and_slope
from jaxact._probe.ulp import sweep
from tests.backends.devices import abstract_mesh
from tests.support.catalogue import ELEMENTWISE, each, other_settings, unary
from tests.support.measure import CEILINGS, against_float64, assert_within

X = jnp.ones((4, 128))


def is_portable(fn, x=X):
    kinds = {programs.kind(eqn) for eqn in programs.equations(jax.make_jaxpr(fn)(x))}
    assert ("exp" in kinds) != ("bitcast_convert_type" in kinds)
    return "exp" in kinds


def test_jit_s_cache_respects_the_choice(on_cpu):
    model = jax.jit(lambda x: jaxact.sigmoid(x))
    assert not is_portable(model)
    with jaxact.portable():
        assert is_portable(model)
    assert not is_portable(model)


@pytest.mark.parametrize("device", [("TPU v6 lite", "tpu"), ("NVIDIA H100", "gpu")])
def test_an_abstract_accelerator_gets_the_portable_form(device, on_cpu):
    with abstract_mesh(*device):
        assert is_portable(jaxact.sigmoid)
    with abstract_mesh("cpu", "cpu"):
        assert not is_portable(jaxact.sigmoid)


def test_so_does_a_default_backend_that_is_no_cpu(on_cpu, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert is_portable(jaxact.sigmoid, jnp.ones(1237))  # No other test has this shape.


def test_a_derivative_that_is_traced_later_keeps_the_form():
    @jax.jit
    def model(x):
        with jaxact.portable():
            return jaxact.gelu(x).sum()

    assert is_portable(jax.grad(model))


def depth(jaxpr):
    inner = [b for eqn in programs.opened(jaxpr).eqns for b in programs.bodies(eqn)]
    return 1 + max(map(depth, inner)) if inner else 0


@each(RECORDS)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_portable_jaxpr_is_plain_and_shallow(record, dtype):
    barred = "jaxact", "remat", "reduce_precision", "optimization_barrier", "bitcast"
    for params in {}, other_settings(record, 0.9):
        with jaxact.portable():
            jaxpr = jax.make_jaxpr(unary(record, **params))(X.astype(dtype))
        for eqn in programs.equations(jaxpr):
            is_noise = record.kind == "random" and "bitcast" in programs.kind(eqn)
            assert is_noise or not programs.kind(eqn).startswith(barred)
            assert not eqn.params.get("symbolic_zeros")
        assert depth(jaxpr) <= (4 if record.kind in ("elementwise", "gated") else 6)


@each([r for r in ELEMENTWISE if r.claims.bounds[0] > 1])
@pytest.mark.slow
def test_the_portable_form_is_under_the_ceilings(record, x64):
    x = sweep("float32", 2**16, record.claims.seams)
    with jaxact.portable():
        actual = jax.jit(lambda x: value_and_slope(record, x))(x)
    assert_within(CEILINGS, x, against_float64(record, x, actual=actual))


@pytest.mark.parametrize("form", [contextlib.nullcontext, jaxact.portable])
@pytest.mark.slow
def test_a_scan_keeps_the_second_derivative(form):
    """At 0, differentiating the kernel's own operations would give another."""

    def loss(x, beta):
        def layer(h, _):
            return jaxact.softplus(h, beta) - jnp.log(2.0) / beta, None

        return jnp.square(jax.lax.scan(layer, x, length=2)[0] + 1).sum()

    with form():
        found = jax.grad(lambda x: jax.grad(loss)(x, 2.0).sum())(jnp.zeros(1))
    # Each layer has slope 1/2 and curvature 1/2 there: 2 (1/4)² + 2 (1/8 + 1/4).
    np.testing.assert_allclose(found, 0.875, 2e-7)
