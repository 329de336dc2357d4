"""The measure of error and the judge, on both sides of each of its thresholds."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxact._probe.judge import (
    Truth,
    closely,
    is_negligible,
    is_surely_within,
    judge,
    judged,
    roughly,
)
from jaxact._probe.ulp import error, measure

pytestmark = pytest.mark.usefixtures("x64")


def test_an_error_is_in_the_spacing_at_the_true_result():
    assert error(np.float32(1 + 3 * 2**-23), 1.0) == 3
    assert error(np.float32(1), 1 - 2.0**-23) == 2
    assert error(np.float32(np.nan), 1.0) == np.inf


def test_a_unit_is_the_larger_of_an_ulp_and_the_change():
    x, actual = np.float32([8, 8]), np.float32([1 + 2**-19] * 2)
    assert measure(x, actual, 1.0, np.array([2.0**-9, 1])).tolist() == [16, 2]


def test_float64_is_measured_where_one_ulp_is_subnormal():
    true = 2.0**-1000
    assert measure(np.ones(1), np.array([true * (1 + 2**-51)]), true) == 2


def test_only_a_negligible_result_may_count_as_zero():
    assert error(np.float32(0), 2.0**-110.1) == 0
    assert error(np.float32(0), 2.0**-109.9) > 2**23
    assert error(np.float16(0), 2.0**-24) == 1


INF, NAN = np.inf, np.nan
FLAGS = "is_far", "is_nonfinite", "is_lost", "is_unverified"
# A dtype, the result, the truth and the tolerance at x = 1, and what holds.
VERDICTS = [
    ("float32", 1.25, Truth(1), 0.25, ""),
    ("float32", 1.25, Truth(1), 0.24, "far"),
    ("float32", NAN, Truth(1), INF, "far nonfinite"),
    ("float32", NAN, Truth(NAN), 0, "nonfinite unverified"),
    ("float32", INF, Truth(NAN), 0, "unverified"),  # a pole
    ("float32", 1, Truth(INF), 0, "unverified"),
    ("float32", 0, Truth(2.0**-110.1), 0, ""),
    ("float32", 0, Truth(2.0**-109.9), 1, "lost"),
    ("float32", 0, Truth(2.0**-21, rate=1), 1, ""),  # It crosses 0.
    ("float32", 0, Truth(2.0**-19, rate=1), 1, "lost"),
    ("float16", 0, Truth(2.0**-24), 1, "lost"),
    ("float16", 0, Truth(2.0**-24.1), 1, ""),
    ("float16", INF, Truth(1e75, rest=1e58), 0, ""),
    ("float16", -INF, Truth(1e75), 0, "far nonfinite"),
    ("float16", NAN, Truth(1e75), 0, "far nonfinite"),
    ("float16", INF, Truth(64500), 0, "far"),  # 16 roundings may overflow.
    ("float16", INF, Truth(64400), 0, "far nonfinite"),
    ("float16", INF, Truth(60000), 6000, ""),
    ("float8_e5m2", INF, Truth(49152), 0, "far nonfinite"),
    ("float8_e4m3fn", 448, Truth(1e9), 0, ""),  # It has no inf, and saturates.
]


@pytest.mark.parametrize(("dtype", "actual", "truth", "tolerance", "holds"), VERDICTS)
def test_each_verdict(dtype, actual, truth, tolerance, holds):
    found = judged(dtype, np.ones(1), actual, truth, tolerance)
    assert [flag[3:] for flag in FLAGS if getattr(found, flag)] == holds.split()
    assert holds or tolerance or found.ulp == found.units == 0


def test_a_negligible_input_may_give_the_result_at_zero_and_no_other():
    x = np.float32([1e-45, 2.0**-110.1, 2.0**-109.9, 0, -0.0, 1e-45])
    for at_zero in np.float32([-INF, NAN]):
        actual = np.float32([*[at_zero] * 5, INF])
        found = jax.jit(judge)(x, actual, Truth(np.ones(6)), at_zero, is_negligible(x))
        assert found.is_nonfinite.tolist() == [False] * 2 + [True] * 4
        assert found.ulp.astype(bool).tolist() == [False] * 2 + [True] * 4


def test_the_quick_test_clears_nothing_that_the_judge_would_not():
    true = 1.99 + np.array([1.9, 2.1, 8.1]) * 2.0**-23
    actual = np.full(3, 1.99, np.float32)
    true += float(actual[0]) - 1.99
    assert is_surely_within(actual, true, 2.0).tolist() == [True, False, False]
    assert is_surely_within(actual, true, INF).tolist() == [True, True, False]
    assert not is_surely_within(jnp.float32(0), np.float64(2.0**-109.9), INF)


def test_the_tolerances_are_those_of_the_manual():
    assert roughly("float32", 0, np.array([3, 0]), 2) == pytest.approx([3e-4, 2e-4])
    assert roughly("bfloat16", 0, 1, 0) == roughly("float32", 2**-7, 1, 0) == 16 * 2**-7
    found = closely(0, 1, Truth(np.array([1, 0])), 1)
    assert found == pytest.approx([1.001e-6, 1e-9], rel=1e-9, abs=0)
