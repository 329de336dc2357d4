"""Assertions about any activation, for a pytest suite.

Each runs a fixed sweep, which finds the same fault on every run, and then a hypothesis
search under the current profile. A failure is an `AssertionError` with a simple input,
and the expected and actual results there.
"""

from jaxact._core.extras import needs_extra

with needs_extra(__name__, "testing"):
    import hypothesis  # noqa: F401

from jaxact.testing import strategies
from jaxact.testing._assertions import (
    assert_accurate,
    assert_monotonic,
    assert_non_saturating,
    assert_range,
    assert_self_normalizing,
    assert_zero_centered,
)
from jaxact.testing._check import check_activation
from jaxact.testing._claims import check_claims
from jaxact.testing._simplex import assert_simplex

__all__ = [
    "assert_accurate",
    "assert_monotonic",
    "assert_non_saturating",
    "assert_range",
    "assert_self_normalizing",
    "assert_simplex",
    "assert_zero_centered",
    "check_activation",
    "check_claims",
    "strategies",
]
