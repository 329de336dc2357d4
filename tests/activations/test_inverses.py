"""logit and softplus_inverse: at their ends, at their zeros, and outside."""

import jax
import numpy as np
import pytest

import jaxact
from jaxact._probe.run import orders
from tests.support.catalogue import each, named, wide
from tests.support.measure import against_mpmath, assert_within

LOGIT, SOFTPLUS_INVERSE = INVERSES = named("logit"), named("softplus_inverse")
DELICATE = {LOGIT: [0, 0.25, 0.5, 1], SOFTPLUS_INVERSE: [0, np.log(2), 1.04, 40]}
OUTSIDE = {LOGIT: [1.01, 2, 6e4, np.inf], SOFTPLUS_INVERSE: []}


@each(INVERSES)
@pytest.mark.slow
def test_float64_near_the_ends_the_zero_and_each_change_of_method(record, x64):
    distances = 0.3 * 2.0 ** -np.array([0, 0.7, 1.5, 3, 6, 12, 24, 40, 51, 200, 511])
    x = np.unique(np.add.outer(DELICATE[record], np.r_[distances, -distances]))
    x = x[(x > 0) & (x < record.claims.domain[1])]
    assert_within(record.claims.bounds, x, against_mpmath(record, x)[0])


@each(INVERSES)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_outside_the_domain_all_is_nan_and_both_zeros_are_its_end(record, dtype):
    x = np.array([0.0, -0.0, -1e-4, -0.5, -100, -np.inf, *OUTSIDE[record]], dtype)
    found = wide(jax.jit(orders(record, 0, 1, 2))(x))
    assert found[:, :2].tolist() == [[-np.inf] * 2, [np.inf] * 2, [-np.inf] * 2]
    assert np.isnan(found[:, 2:]).all()


def test_each_undoes_its_function():
    x = np.float32([-70, -5, -1, 1, 3])
    np.testing.assert_allclose(jaxact.logit(jaxact.sigmoid(x)), x, 1e-6)
    x = np.append(x, np.float32([100, 3e38]))
    np.testing.assert_allclose(jaxact.softplus_inverse(jaxact.softplus(x)), x, 1e-6)
