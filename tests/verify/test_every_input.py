"""Proofs about code, against faults that are planted at a single input."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxact import prove

INF = math.inf
ANY, RISING, GENTLE = {"range": (-INF, INF)}, {"monotonic": True}, {"lipschitz": 1}


@pytest.mark.parametrize(
    ("dtype", "count"),
    [
        ("bfloat16", 2**16 - 2**8),
        ("float16", 2**16 - 2**11),
        ("float8_e4m3fn", 2**8 - 2),
        ("float8_e5m2", 2**8 - 2**3),
    ],
)
def test_every_finite_input_is_run_in_order(dtype, count):
    found = prove(lambda x: x, **ANY, **RISING, **GENTLE, dtype=dtype)
    assert str(found).startswith(f"proved: <lambda> in {dtype} stays in")
    assert (found.reason, found.assumptions) == (
        f"It ran on all {count:,} inputs, under jax.jit.",
        (),
    )


def planted(at, value, elsewhere=jnp.zeros_like):
    """By its bits, so that a zero's sign counts and no subnormal is flushed."""

    def fn(x):
        bits = f"uint{8 * x.dtype.itemsize}"
        is_there = lax.bitcast_convert_type(x, bits) == np.array(at, x.dtype).view(bits)
        return jnp.where(is_there, jnp.asarray(value, x.dtype), elsewhere(x))

    return fn


UNIT = {"range": (0, 1)}
FAULTS = {
    "above, at the last input": (65504.0, 1.001, UNIT),
    "below, at the first": (-65504.0, -(2**-24), UNIT),
    "at a subnormal": (2**-24, 2.0, UNIT),
    "at minus zero": (-0.0, 2.0, UNIT),
    "at the start of the domain": (3.0, 2.0, {**UNIT, "domain": (3, 4)}),
    "at the end of the domain": (4.0, 2.0, {**UNIT, "domain": (3, 4)}),
    "NaN": (0.75, math.nan, ANY),
    "NaN, for another claim": (0.75, math.nan, RISING),
    "infinite": (0.75, INF, {"range": (0, 1e9)}),
    "a fall": (-65504.0, 1.0, RISING),
    "a rise": (-65504.0, -1.0, {"monotonic": "decreasing"}),
    "a steep fall": (-65504.0, 33.0, GENTLE),
    "a steep rise": (-65504.0, -33.0, GENTLE),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_at_one_input_is_found(name):
    at, value, claim = FAULTS[name]
    found = prove(planted(at, value), **claim, dtype="float16")
    assert (found.verdict, repr(found.witness)) == ("refuted", repr(at))
    shown = repr(float(np.float16(value))).replace("nan", "NaN")
    assert shown in found.reason


def test_a_fault_outside_the_domain_does_not_count():
    assert prove(planted(4.0, 2.0), **UNIT, domain=(3, 3.9999), dtype="float16")
    assert prove(planted(3.0, 2.0), **UNIT, domain=(3.0001, 4), dtype="float16")


def test_a_bound_is_not_rounded_to_the_dtype():
    tenth = planted(1.0, 0.1)  # float32 rounds it up.
    assert not prove(tenth, range=(0, 0.1), domain=(1, 1), dtype="float32")


def test_a_slope_is_judged_exactly():
    def stairs(x):  # From -1e-30 to 2^-23, between inputs that are 2^-23 apart.
        return jnp.where(x > 1, 2.0**-23, -1e-30)

    found = prove(stairs, **GENTLE, domain=(1, 1.001), dtype="float32")
    assert found.reason.endswith("which is a slope of 1.0 + 8.4e-24.")
    assert not prove(
        lambda x: x, lipschitz=1 - 2**-53, domain=(1, 1.1), dtype="float32"
    )


def test_a_step_is_judged_by_its_own_width():
    def jumps(x):  # by twice the gap between the floats under 1, and once that above
        return jnp.where(x >= 1, 1.0, 1 - 2.0**-23)

    assert not prove(jumps, **GENTLE, domain=(0.999, 1.001), dtype="float32")


def test_an_infinite_value_has_no_lipschitz_constant():
    assert not prove(jnp.exp, **GENTLE, domain=(20, 30), dtype="float16")


@pytest.mark.parametrize("step", [2**16 - 2, 2**16 - 1, 2**16, 2**17 - 2])
def test_neighbours_in_two_calls_are_compared(step):
    at, last = 1 + step * 2.0**-23, 1 + (2**17 - 1) * 2.0**-23

    def falls(x):
        return jnp.where(x > at, x - 1, x)

    assert prove(falls, **RISING, domain=(1, last), dtype="float32").witness == at


def test_an_overflow_is_within_an_infinite_bound_and_is_mentioned():
    found = prove(jnp.exp, range=(0, INF), dtype="float16")
    assert found
    assert found.reason.endswith("such as that at x = 11.09375.")  # e^x > 65520


def test_it_needs_no_exact_rule_and_no_float64():
    table = np.linspace(0, 1, 256)

    def looked_up(x):
        return jnp.asarray(table)[lax.bitcast_convert_type(x, "uint8").reshape(x.shape)]

    assert prove(looked_up, **UNIT, dtype="float8_e5m2")


def test_a_call_that_cannot_be_read_is_an_assumption():
    def called(x):
        return jax.pure_callback(np.tanh, jax.ShapeDtypeStruct(x.shape, x.dtype), x)

    found = prove(called, range=(-1, 1), dtype="float16")
    assert found
    assert "assumes that its pure_callback treats each entry alike" in str(found)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: x - x.max(),
        lambda x: x - x.max(tuple(range(1, x.ndim)), keepdims=True),
    ],
)
def test_code_that_combines_entries_is_not_proved(fn):
    found = prove(fn, range=(-INF, 0), dtype="float8_e5m2")
    assert found.verdict == "undecided"
    assert "reduce_max across the entries" in found.reason


@pytest.mark.parametrize(
    ("fn", "options", "message"),
    [
        ("relu", {"dtype": "float64"}, "must be one of float32"),
        ("relu", {"dtype": "float16", "domain": (1e5, 1e6)}, "no finite float16"),
        (np.tanh, {"dtype": "float16"}, "cannot be compiled for float16"),
        (jnp.sum, {"dtype": "float16"}, "not elementwise"),
        (lambda x: x * 1j, {"dtype": "float32"}, "with real values"),
    ],
)
def test_bad_arguments_are_refused(fn, options, message):
    with pytest.raises(ValueError, match=message):
        prove(fn, **ANY, **options)


@pytest.mark.slow
def test_all_of_float32():
    found = prove("relu6", range=(0, 6), **RISING, dtype="float32")
    assert found
    assert f"{2**32 - 2**24:,}" in found.reason
