"""The gated units."""

from collections import Counter

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from mpmath import mp

import jaxact
from jaxact._jaxpr import programs
from jaxact._probe.run import derivative, value_and_slope
from jaxact._probe.ulp import error, sweep, ulp
from tests.support import oracle
from tests.support.catalogue import named, normal, wide


def glu(gate, up):
    return jaxact.glu(jnp.stack([up, gate]), axis=0)[0]


UNITS = {
    glu: "sigmoid",
    jaxact.sigmoid_glu: "sigmoid",
    jaxact.swiglu: "silu",
    jaxact.geglu: "gelu",
    jaxact.get("geglu", approximate=False): "gelu(approximate=False)",
    jaxact.reglu: "relu",
}


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.slow
def test_against_mpmath(unit, x64):
    """The product is rounded once: one more unit than the activation, or 0.6 ULP."""
    record = named(UNITS[unit])
    # These inputs are exact in every type, and no activation of them underflows.
    gate = wide(sweep("bfloat16"))
    gate = gate[(abs(gate) > 2**-6) & (abs(gate) < 9)][::19]
    up = wide(normal(gate.size, dtype="bfloat16", scale=40))
    true = np.array([oracle.derivatives(record, g) for g in gate], object).T

    @jax.jit
    def run(gate, up):
        y, pull_back = jax.vjp(unit, gate, up)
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


SWIGLUS = [
    {"beta": 1.702, "limit": 7.0, "offset": 1.0},
    {"limit": 10.0},
    {"beta": -0.3, "limit": np.inf, "offset": -2.5},
]


@pytest.mark.parametrize("params", SWIGLUS, ids=str)
@pytest.mark.slow
def test_swiglu_with_parameters_against_mpmath(params, x64):
    gate, up = wide(normal(2, 150, dtype="bfloat16", scale=5))
    gate, up = (np.where(abs(v) == params["limit"], 1, v) for v in (gate, up))
    params = {name: float(np.float32(p)) for name, p in params.items()}
    names = ["gate", "up", *(name for name, p in params.items() if np.isfinite(p))]

    def true(g, u, *by):
        """The derivative in the arguments that `by` names."""
        at = {"gate": g, "up": u} | params

        def value(*numbers):
            moved = at | dict(zip(names, numbers, strict=True))
            return oracle.value(
                named("swiglu"), moved.pop("gate"), moved.pop("up"), **moved
            )

        return mp.diff(value, [at[n] for n in names], [by.count(n) for n in names])

    @jax.jit
    def run(gate, up):
        wider = "float64" if gate.itemsize == 8 else "float32"
        spread = {n: jnp.full(gate.shape, p, wider) for n, p in params.items()}
        y, pull_back = jax.vjp(
            lambda a: jaxact.swiglu(**a), {"gate": gate, "up": up} | spread
        )
        return {(): y} | {(n,): v for n, v in pull_back(jnp.ones_like(y))[0].items()}

    dtypes = "float64", "float32", "bfloat16", "float16"
    results = {dtype: run(gate.astype(dtype), up.astype(dtype)) for dtype in dtypes}
    for by in [(), *((name,) for name in names if name != "limit")]:
        with mp.workprec(100):
            pairs = list(zip(gate, up, strict=True))
            want, residual = oracle.split([true(g, u, *by) for g, u in pairs])
            rate = np.array([float(true(g, u, *by, "gate")) for g, u in pairs])
        for found in results.values():
            y = found[by]
            narrow = y.itemsize == 2
            change = 0.0 if narrow else rate * ulp(gate, y.dtype)
            bound = ((0.6, 1) if narrow else (6, 7))[len(by)]
            assert error(y, want, change=change, residual=residual).max() <= bound, by


def test_swiglu_at_its_limit_and_beyond():
    gate = np.float32([7, 8, np.inf, 1, 1, 1, 1, np.nan, 1])
    up = np.float32([1, 1, 1, 7, -7, -8, np.inf, 1, np.nan])
    assert jax.grad(jaxact.swiglu)(np.inf, 2.0, limit=np.inf) == 2
    y, pull_back = jax.vjp(jaxact.get("swiglu", **SWIGLUS[0]), gate, up)
    by_gate, by_up = pull_back(jnp.array([1, np.inf, 1, 1, 1, np.inf, 1, 1, 1]))
    assert y[0] == y[1] == y[2]
    assert y[3] == y[6]
    assert y[4] == y[5]
    assert np.isnan(y[7:]).all()
    assert by_gate[:3].tolist() == [0] * 3
    assert by_up[3:7].tolist() == [0] * 4


def test_swiglu_s_defaults_add_no_operation():
    def steps(fn):
        x = jnp.ones(3)
        kinds = map(programs.kind, programs.equations(jax.make_jaxpr(fn)(x, x)))
        return Counter(k for k in kinds if k in ("add", "mul", "div", "select_n"))

    assert steps(jaxact.swiglu) == steps(lambda gate, up: jaxact.silu(gate) * up)


def test_complex_swiglu_takes_no_limit():
    expected = 1j / (1 + np.exp(-2j)) * (1.5 + 1j)
    assert complex(jaxact.swiglu(1j, 1 + 1j, beta=2.0, offset=0.5)) == pytest.approx(
        expected
    )
    with pytest.raises(TypeError, match=r"swiglu: .* or limit=None"):
        jaxact.swiglu(1j, 1j, limit=7.0)


@pytest.mark.parametrize("unit", [glu, jaxact.sigmoid_glu])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.slow
def test_a_large_up_makes_up_for_a_sigmoid_that_underflows(unit, dtype, x64):
    up = np.finfo(dtype).max
    gate = (np.log(up) * np.array([-1.8, -1.2, -1, 0, 1, 1.8])).astype(dtype)
    y, slope = value_and_slope(lambda g: unit(g, np.full_like(gate, up)), gate)
    with mp.workprec(100):
        tails = [mp.exp(-g) for g in oracle.exact(gate)]
        true = [float(float(up) / (1 + e)) for e in tails]
        true_slope = [float(float(up) * e / (1 + e) ** 2) for e in tails]
    assert error(y, np.array(true)).max() <= 6
    assert error(slope, np.array(true_slope)).max() <= 7
    assert unit(np.float32(-500), np.float32(np.inf)) == np.inf


def test_the_second_derivative_of_sigmoid_glu_does_not_cancel_near_0():
    found = derivative(lambda gate: jaxact.sigmoid_glu(gate, 3.0), 2)(1e-10)
    assert found == pytest.approx(-3e-10 / 8, rel=1e-6, abs=0)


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


@pytest.mark.parametrize("unit", UNITS)
def test_a_gate_at_minus_infinity_is_shut(unit):
    value, gradients = jax.value_and_grad(unit, (0, 1))(-np.inf, 3.0)
    assert [value, *gradients] == [0, 0, 0]
