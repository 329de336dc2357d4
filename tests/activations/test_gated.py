"""The gated units."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxact
from jaxact._activations import RECORDS
from jaxact._probe.ulp import error, sweep, ulp
from tests.support import oracle
from tests.support.catalogue import normal, wide


def glu(gate, up):
    return jaxact.glu(jnp.stack([up, gate]), axis=0)[0]


UNITS = {
    "sigmoid": glu,
    "silu": jaxact.swiglu,
    "gelu": jaxact.geglu,
    "gelu(approximate=False)": jaxact.get("geglu", approximate=False),
    "relu": jaxact.reglu,
}


@pytest.mark.parametrize("label", UNITS)
def test_against_mpmath(label, x64):
    """The product is rounded once: one more unit than the activation, or 0.6 ULP."""
    record = next(r for r in RECORDS if r.label == label)
    # These inputs are exact in every type, and no activation of them underflows.
    gate = wide(sweep("bfloat16"))
    gate = gate[(abs(gate) > 2**-6) & (abs(gate) < 9)][::19]
    up = wide(normal(gate.size, dtype="bfloat16", scale=40))
    true = np.array([oracle.derivatives(record, g) for g in gate], object).T

    @jax.jit
    def run(gate, up):
        y, pull_back = jax.vjp(UNITS[label], gate, up)
        return y, *pull_back(jnp.ones_like(y))

    expected = [(true[0] * up, true[1] * up), (true[1] * up, true[2] * up), true[:2]]
    for dtype in "float64", "float32", "bfloat16", "float16":
        narrow = np.dtype(dtype).itemsize == 2
        bounds = (0.6, 1, 0.6) if narrow else (6, 7, 5)
        results = run(gate.astype(dtype), up.astype(dtype))
        for actual, (want, slope), bound in zip(results, expected, bounds, strict=True):
            want, residual = oracle.split(want)
            change = 0.0 if narrow else slope.astype(float) * ulp(gate, dtype)
            assert error(actual, want, change=change, residual=residual).max() <= bound


def test_the_inputs_broadcast_and_promote(standard_promotion):
    gate, up = jnp.ones((3, 2), "bfloat16"), jnp.ones(2, "float32")
    y = jaxact.swiglu(gate, up)
    assert (y.shape, y.dtype) == ((3, 2), np.float32)
    assert (
        jaxact.swiglu(gate, 2.0).dtype == jaxact.swiglu(2.0, gate).dtype == gate.dtype
    )
    with pytest.raises(
        ValueError, match=r"swiglu: inputs of shapes \(3, 2\) and \(3,\)"
    ):
        jaxact.swiglu(gate, jnp.ones(3))


@pytest.mark.parametrize("unit", UNITS.values())
def test_a_gate_at_minus_infinity_is_shut(unit):
    value, gradients = jax.value_and_grad(unit, (0, 1))(-np.inf, 3.0)
    assert [value, *gradients] == [0, 0, 0]
