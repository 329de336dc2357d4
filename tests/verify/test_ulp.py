"""The measure of error itself, on both sides of each of its thresholds."""

import numpy as np
import pytest

from jaxact._probe.ulp import error, measure

pytestmark = pytest.mark.usefixtures("x64")


def test_an_error_is_in_the_spacing_at_the_true_result():
    assert error(np.float32(1 + 3 * 2**-23), 1.0) == 3
    assert error(np.float32(1), 1 - 2.0**-23) == 2
    assert error(np.float32(np.nan), 1.0) == np.inf


def test_a_unit_is_the_larger_of_an_ulp_and_the_change():
    x, actual = np.float32([8, 8]), np.float32([1 + 2**-19] * 2)
    assert measure(x, actual, 1.0, np.array([2.0**-9, 1])).tolist() == [16, 2]


def test_only_a_negligible_result_may_count_as_zero():
    assert error(np.float32(0), 2.0**-110.1) == 0
    assert error(np.float32(0), 2.0**-109.9) > 2**23
    assert error(np.float16(0), 2.0**-24) == 1
