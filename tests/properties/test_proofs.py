"""The range and the order that each activation claims, proved for every input."""

import math

import jax.numpy as jnp
import numpy as np
import pytest

import jaxact
from tests.support.catalogue import ELEMENTWISE, each

SLOW_DTYPES = "float16", "float8_e4m3fn", "float8_e5m2"


def inside(record):
    low, high = record.claims.domain
    return math.nextafter(low, high), math.nextafter(high, low)


@each(ELEMENTWISE)
def test_the_formula_has_its_claimed_range_and_order(record):
    claims, domain = record.claims, inside(record)
    rising = claims.monotonic or None
    assert jaxact.prove(record, range=claims.range, monotonic=rising, domain=domain)
    if not rising:
        assert jaxact.prove(record, monotonic=True, domain=domain).verdict == "refuted"


@each(ELEMENTWISE)
@pytest.mark.parametrize(
    "dtype",
    ["bfloat16", *(pytest.param(d, marks=pytest.mark.slow) for d in SLOW_DTYPES)],
)
def test_the_code_has_its_claimed_range(record, dtype):
    """An end of the range that the dtype does not hold is rounded, as the values are."""
    claims = record.claims
    held = np.clip(claims.range, *np.array([-1, 1]) * float(jnp.finfo(dtype).max))
    rounded = np.where(
        np.isinf(claims.range), claims.range, held.astype(dtype).astype(float)
    )
    assert jaxact.prove(record, range=rounded, domain=claims.domain, dtype=dtype)
