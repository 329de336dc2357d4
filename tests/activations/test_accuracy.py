"""float64 against mpmath, then every narrower type against float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxact._probe.scan import COUNTS
from jaxact._probe.ulp import sweep
from tests.support.catalogue import (
    ELEMENTWISE,
    each,
    inside,
    other_settings,
    resolved,
    wide,
)
from tests.support.measure import (
    CEILINGS,
    against_float64,
    against_mpmath,
    assert_within,
    orders,
)
from tests.tools import exhaustive

pytestmark = pytest.mark.usefixtures("x64")


def check_float64(record, x, bounds, params=None):
    x = resolved(record, inside(record, x), params)
    found, third = against_mpmath(record, x, params)
    assert_within(bounds, x, found)
    ordinary = abs(x) < 30
    actual = orders(record, x, params)[3]
    np.testing.assert_allclose(actual[ordinary], third[ordinary], 1e-9, 1e-11)


@each(ELEMENTWISE)
@pytest.mark.slow
def test_float64_matches_mpmath(record):
    assert all(np.less_equal(record.claims.bounds, CEILINGS))
    x = np.setdiff1d(
        sweep("float64", 160, record.claims.seams), list(record.claims.seams)
    )
    check_float64(record, x, record.claims.bounds)


@each(ELEMENTWISE)
def test_float32_sweep(record):
    x = sweep("float32", around=record.claims.seams)
    assert_within(record.claims.bounds, x, against_float64(record, x))


@each(ELEMENTWISE)
@pytest.mark.parametrize("form", exhaustive.FORMS)
def test_the_stored_audit_is_of_this_kernel_and_within_its_bounds(
    record, form, request
):
    entry = exhaustive.load(form).get(record.label, {})
    repair = f"run python -m tests.tools.exhaustive {record.name}"
    assert entry.get("patterns") == 2**32, repair
    if form == "portable" or not request.config.option.portable:
        with jax.enable_x64(False):
            assert entry["fingerprint"] == exhaustive.fingerprint(record, form), repair
    assert not any(entry["found"][count] for count in COUNTS)
    worst = exhaustive.worst(record, entry["found"])
    assert all(np.less_equal([w["error"] for w in worst], record.claims.bounds[:2]))


@each(ELEMENTWISE)
def test_the_worst_of_all_float32_inputs(record):
    audits = (exhaustive.load(form)[record.label]["found"] for form in exhaustive.FORMS)
    worst = [w for found in audits for w in exhaustive.worst(record, found)]
    x = np.array([w["x"] if w["error"] else 1 for w in worst], np.float32)
    assert_within(record.claims.bounds, x, against_float64(record, x))
    check_float64(record, wide(x) * (1 + 2**-50), record.claims.bounds)


@each([r for r in ELEMENTWISE if r.definition.parameters])
@pytest.mark.slow
def test_other_parameters_stay_under_the_ceilings(record):
    for factor in 0.3, 1.7:
        params = other_settings(record, factor)
        check_float64(record, np.setdiff1d(sweep("float64", 40), 0), CEILINGS, params)
        x = resolved(record, sweep("float32", 2**16), params)
        assert_within(CEILINGS, x, against_float64(record, x, params))


@each(ELEMENTWISE)
@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_every_16_bit_input(record, dtype):
    x = sweep(dtype)
    assert_within((0.6, 1), x, against_float64(record, x))
    fits = abs(orders(record, wide(x))[2]) <= float(jnp.finfo(dtype).max)
    assert np.isfinite(wide(orders(record, x)[2]))[fits].all()


@each(ELEMENTWISE)
@pytest.mark.slow
def test_every_8_bit_input(record):
    inputs = [sweep("float8_e4m3fn"), sweep("float8_e5m2")]
    results = jax.jit(lambda inputs: [record(x) for x in inputs])(inputs)
    for x, y in zip(inputs, results, strict=True):
        assert y.dtype == x.dtype
        assert_within([0.6], x, against_float64(record, x, actual=[np.asarray(y)]))
