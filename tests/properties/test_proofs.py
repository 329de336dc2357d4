"""The range and the order that each activation claims, proved for every input."""

import math

import jax.numpy as jnp
import numpy as np
import pytest

import jaxact
from tests.support.catalogue import ELEMENTWISE, each

DTYPES = "bfloat16", "float16", "float8_e4m3fn", "float8_e5m2"
QUICK = "relu", "sigmoid", "tanh", "selu", "silu"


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


def case(record, dtype):
    is_quick = dtype == "bfloat16" and record.name in QUICK
    marks = () if is_quick else pytest.mark.slow
    return pytest.param(record, dtype, marks=marks, id=f"{record.label}-{dtype}")


@pytest.mark.parametrize(
    ("record", "dtype"), [case(r, dtype) for r in ELEMENTWISE for dtype in DTYPES]
)
def test_the_code_has_its_claimed_range(record, dtype):
    """An end that the dtype does not hold is rounded, as the values are."""
    claims = record.claims
    held = np.clip(claims.range, *np.array([-1, 1]) * float(jnp.finfo(dtype).max))
    rounded = np.where(
        np.isinf(claims.range), claims.range, held.astype(dtype).astype(float)
    )
    assert jaxact.prove(record, range=rounded, domain=claims.domain, dtype=dtype)
