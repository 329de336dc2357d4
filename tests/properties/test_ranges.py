"""Each activation stays within its range, and keeps its order, at any parameters."""

import hypothesis
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import strategies as st

from jaxact import testing
from tests.support import drawn
from tests.support.catalogue import ELEMENTWISE, each, wide

INF = np.inf
SILU_MINIMUM = -0.2784645427610738  # -W(1/e), with Lambert's W


def xielu_range(alpha_p, alpha_n, beta):
    if alpha_n <= beta:
        return -INF if alpha_n < beta else -beta, INF
    return (beta - alpha_n) * np.log1p(-beta / alpha_n) - beta, INF


# From the definitions, for positive parameters. The others keep their claimed range.
RANGES = {
    "celu": lambda alpha: (-alpha, INF),
    "elu": lambda alpha: (-alpha, INF),
    "hard_tanh": lambda min_val, max_val: (min_val, max_val),
    "selu": lambda alpha, scale: (-scale * alpha, INF),
    "silu": lambda beta: (SILU_MINIMUM / beta, INF),
    "soft_cap": lambda cap: (-cap, cap),
    "threshold": lambda threshold, value: (min(threshold, value), INF),
    "xielu": xielu_range,
}


def inputs(record, dtype):
    """Ascending: anywhere, right beside each seam, and at both ends of the domain."""
    beside_seams = [
        testing.strategies.floats(dtype, at - 0.02, at + 0.02)
        for at in record.claims.seams
    ]
    elements = st.one_of(testing.strategies.floats(dtype), *beside_seams)
    ends = record.claims.domain
    some = st.lists(elements, min_size=6, max_size=6)
    return some.map(lambda x: np.sort([*x, *np.linspace(-6, 6, 97), *ends]).clip(*ends))


@each(ELEMENTWISE)
def test_the_claimed_range_holds_on_a_sweep(record):
    domain = record.claims.domain
    testing.assert_range(record, *record.claims.range, domain=domain)
    if record.claims.monotonic:
        testing.assert_monotonic(record, ulp=2 * record.claims.bounds[0], domain=domain)
    if record.name in RANGES:
        assert RANGES[record.name](**record.settings()) == pytest.approx(
            record.claims.range
        )


@each(ELEMENTWISE)
@pytest.mark.usefixtures("x64")
@hypothesis.given(dtype=drawn.dtypes, data=st.data())
def test_range_and_order(record, dtype, data):
    params, x = data.draw(drawn.parameters(record)), data.draw(inputs(record, dtype))
    value, slope = drawn.evaluate(record, x, dtype, params)
    assert not np.isnan([value, slope]).any()

    claims = record.claims
    ends = RANGES[record.name](**params) if record.name in RANGES else claims.range
    low, high = wide(np.array(ends).astype(dtype))
    # An interior minimum holds to the error bound, and so does a product of parameters.
    inexact = not claims.monotonic or record.name == "selu"
    rounding = float(jnp.finfo(dtype).eps) * (
        5 if dtype in ("float32", "float64") else 1
    )
    assert value.min() >= low - (rounding * abs(low) if inexact else 0)
    assert value.max() <= high

    if claims.monotonic and params.get("value", 0) <= params.get("threshold", 0):
        assert (slope >= 0).all()
        # Beside a pole at 0 the slope is about 1 / x, which may truly overflow.
        held = (claims.domain[0] != 0) | (x > 2 / float(jnp.finfo(dtype).max))
        assert np.isfinite(slope[np.isfinite(value) & held]).all()
        finite = value[np.isfinite(value)]
        assert (np.diff(finite) >= -2 * rounding * abs(finite[1:])).all()
