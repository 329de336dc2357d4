import json
import math

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
import scipy.special

import jaxact
from jaxact._probe.cotangents import revealing
from jaxact._probe.pieces import CHUNK
from jaxact._probe.reference import Reference
from jaxact._probe.scan import Accuracy, Scanner
from jaxact._probe.ulp import sweep
from tests.verify.planted import quantized, safe_log, two_values, with_backward

ONE = 0x3F800000


def slow(case):
    return pytest.param(case, marks=pytest.mark.slow)


def bits(x):
    return int(np.float32(x).view(np.uint32))


@pytest.mark.slow
def test_finds_the_float16_nan_in_the_slope_of_jax_nn_gelu():
    found = jaxact.audit(jax.nn.gelu, dtypes="float16", domain=(100, 200))[jnp.float16]
    assert found.nonfinite_values == 0 < found.nonfinite_slopes
    assert found.slope_ulp.error == math.inf
    x = jnp.float16(found.witnesses["nonfinite_slopes"])
    assert np.isnan(jax.grad(jax.nn.gelu)(x))


@pytest.mark.slow
def test_finds_the_lost_bfloat16_slope_of_jnp_tanh_and_none_in_ours():
    theirs = jaxact.audit(jnp.tanh, "tanh", dtypes="bfloat16")["bfloat16"]
    x = theirs.witnesses["lost_slopes"]
    assert 3 < abs(x) < 4
    assert jax.grad(jnp.tanh)(jnp.bfloat16(x)) == 0
    ours = jaxact.audit("tanh", dtypes="bfloat16")["bfloat16"]
    assert (ours.lost_slopes, ours.witnesses) == (0, {})
    assert 0.4 < ours.value_ulp.error <= 0.6


def test_the_worst_error_is_the_one_mpmath_sees():
    report = jaxact.audit(jnp.tanh, dtypes="float32", domain=(1, 3))
    error, x, actual, _ = report["float32"].value_ulp
    true = mpmath.tanh(x)
    spacing = float(abs(np.spacing(np.float32(true))))
    assert error == pytest.approx(float(abs(actual - true)) / spacing, rel=1e-6)
    assert error > 1
    assert "jnp.tanh against its exact formula" in str(report)
    assert f"{error:.3g} at {x:.5g}" in str(report)
    stored = json.loads(json.dumps(report.to_dict()))["dtypes"]["float32"]
    assert Accuracy.from_dict(stored) == report["float32"]


def test_only_a_reference_catches_a_wrong_formula():
    def off(x):
        return x * 1.25

    large = {"dtypes": "float16", "domain": (5e4, 6e4)}
    assert jaxact.audit(off, **large)["float16"].slope_ulp.error == 0
    found = jaxact.audit(off, "identity", **large)["float16"]
    assert found.slope_ulp.error == 256
    assert found.nonfinite_values > 0  # The true value does not overflow.


@pytest.mark.slow
def test_a_loss_that_float64_shares_is_counted():
    x = np.arange(2**16, dtype=np.uint16).view(jnp.bfloat16)
    x = x[np.isfinite(x.astype(np.float32))]
    flat = x[np.asarray(jax.jit(jax.vmap(jax.grad(jnp.tanh)))(x) == 0)].astype(float)
    lost = sum(mpmath.sech(v) ** 2 >= 2.0**-110 for v in flat[abs(flat) < 100])
    report = jaxact.audit(jnp.tanh, dtypes="bfloat16")
    assert (report["bfloat16"].lost_slopes, report.exact) == (lost, True)
    assert lost == 892


def test_a_reference_that_overflows_in_float64_is_still_exact():
    found = jaxact.audit(
        "softplus", jaxact.textbook("softplus"), dtypes="float16", domain=(500, 1000)
    )
    assert found["float16"].witnesses == {}
    assert found["float16"].value_ulp.error <= 0.6


def test_where_the_formula_is_undefined_nothing_is_judged():
    found = jaxact.audit(jnp.sqrt, dtypes="float16")["float16"]
    assert found.inputs == 2**16 - 2**11  # All but the infinities and NaNs.
    assert found.unverified == found.nonfinite_values == 2**15 - 2**10 - 1
    assert found.value_ulp.error <= 0.5


@pytest.mark.parametrize(
    "dtype",
    [slow("float64"), "float32", "bfloat16", "float16"],
)
def test_a_domain_limits_the_inputs(dtype):
    found = jaxact.audit(jnp.log, dtypes=dtype, domain=(1, 2))[dtype]
    assert found.witnesses == {}
    assert 1 <= found.value_ulp.x <= 2
    expected = {"bfloat16": 2**7 + 1, "float16": 2**10 + 1}
    assert (
        found.inputs == expected[dtype] if dtype in expected else found.inputs > 50_000
    )


@pytest.mark.slow
def test_float64_is_measured_to_a_fraction_of_its_ulp():
    error, x, actual, _ = jaxact.audit(jnp.tanh, dtypes="float64", domain=(1, 2))[
        "float64"
    ].value_ulp
    with mpmath.workprec(200):
        distance = abs(actual - mpmath.tanh(x))
    assert error == pytest.approx(float(distance) / math.ulp(actual), rel=1e-6)
    # Down to where one ULP is subnormal.
    ours = jaxact.audit("sigmoid", dtypes="float64", domain=(-700, -660))["float64"]
    assert 0.4 < ours.value_ulp.error < 3


def test_a_primitive_with_no_exact_rule_is_named():
    report = jaxact.audit(jax.scipy.special.i0e, dtypes="float16", domain=(1, 9))
    assert not report.exact
    assert "own run in float64 (no exact rule for bessel_i0e)" in str(report)
    assert 0.4 < report["float16"].value_ulp.error < 1
    with pytest.raises(ValueError, match="bessel_i0e, so float64 could only"):
        jaxact.audit(jax.scipy.special.i0e, dtypes="float64")


@pytest.mark.slow
def test_a_surrogate_is_a_wrong_slope_unless_it_is_declared():
    def spike(x):
        smooth = jaxact.tanh(x)
        return (x > 0).astype(x.dtype) + (smooth - jax.lax.stop_gradient(smooth))

    def error(fn, **options):
        found = jaxact.audit(fn, dtypes="float16", domain=(-4, 4), **options)
        return found["float16"].slope_ulp.error

    assert error(spike) > 1000
    assert error(spike, surrogate="sigmoid") > 1000
    assert max(error(spike, surrogate=True), error(spike, surrogate="tanh")) <= 1
    assert error(jaxact.get("step", surrogate="tanh")) <= 1


@pytest.mark.parametrize(
    "fn",
    [
        "gelu",
        slow(lambda x: jnp.exp(x) - 1),
        slow(lambda x: jnp.where(x > 0.3, x + jnp.sin(30 * x), jnp.sqrt(abs(x)))),
        slow(jnp.round),
    ],
)
def test_the_estimates_for_float32_match_the_exact_values(fn):
    reference, x = Reference(fn), sweep("float32", 2**12)
    with jax.enable_x64(True), np.errstate(all="ignore"):
        quick, exact = (
            f(x, np.zeros(x.size)) for f in (reference.quickly, reference.exactly)
        )
    for a, b in zip(quick, exact, strict=True):
        np.testing.assert_allclose(a.result, b.result, 2.0**-32, 2.0**-150)


def test_a_bump_that_the_estimates_miss_is_no_error():
    def bump(x):
        return 1 + jnp.exp(-(((x - 3.3125) * 2.0**14) ** 2))

    found = jaxact.audit(bump, dtypes="float32", domain=(3.31, 3.32))["float32"]
    assert found.value_ulp.error < 2


def test_a_range_of_bit_patterns_finds_one_bad_input_and_merges():
    bad = np.uint32(ONE + 3 * CHUNK + 17).view(np.float32).item()

    def faulty(x):
        return x + (x == bad).astype(x.dtype) * 2.0**-20

    scanner = Scanner(faulty, Reference(faulty, lambda x: x), "float32")
    start, middle, stop = ONE - 5, ONE + CHUNK + 3, ONE + 5 * CHUNK + 1
    steps = []
    whole = scanner.patterns(start, stop, steps.append)
    assert whole.inputs == sum(steps) == stop - start
    assert whole.value_ulp == (8, bad, bad + 2.0**-20, bad)
    assert scanner.patterns(start, middle) + scanner.patterns(middle, stop) == whole
    assert scanner.patterns(start, bits(bad)).value_ulp.error == 0
    assert scanner.patterns(bits(np.inf) - 3, bits(-0.0) + 2).inputs == 5
    assert scanner.patterns(2**32 - 9, 2**32).inputs == 0


def test_skipping_quiet_chunks_changes_no_result():
    def fn(x):
        return jnp.exp(x * 3.0)

    scanner = Scanner(fn, Reference(fn), "float32")
    starts = range(bits(9), bits(9) + 8 * CHUNK, CHUNK)
    apart = sum((scanner.patterns(i, i + CHUNK) for i in starts), Accuracy())
    assert scanner.patterns(starts.start, starts.stop) == apart
    assert apart.value_units.error < 2 < 8 < apart.value_ulp.error


def test_a_primed_scan_keeps_the_sample_s_worst_errors_but_not_its_counts():
    scanner = Scanner(jnp.tanh, Reference(jnp.tanh), "float32", (1, 20))
    sample = scanner.sample()
    scanner.prime()
    found = scanner.patterns(ONE, ONE + 5)
    assert (found.inputs, found.lost_slopes) == (5, 0)
    assert (found.slope_ulp, sample.lost_slopes > 0) == (sample.slope_ulp, True)


def test_exhaustive_asks_for_every_pattern_and_shows_progress(monkeypatch, capsys):
    def patterns(self, start, stop, advance):
        advance(stop - start)
        return Accuracy(inputs=stop - start)

    monkeypatch.setattr(Scanner, "patterns", patterns)
    monkeypatch.setattr(Scanner, "sample", lambda self: Accuracy())
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    report = jaxact.audit("relu", dtypes="float32", exhaustive=True)
    assert report["float32"].inputs == 2**32
    assert "100%" in capsys.readouterr().err


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="not elementwise"):
        jaxact.audit(jax.nn.softmax)
    with pytest.raises(ValueError, match="one of float64, float32, bfloat16"):
        jaxact.audit("relu", dtypes="int32")
    with pytest.raises(ValueError, match="No finite float16 lies in `domain`"):
        jaxact.audit("relu", dtypes="float16", domain=(1e5, 1e6))
    with pytest.raises(ValueError, match="`seconds` must be above 0"):
        jaxact.audit("relu", seconds=math.nan)
    with pytest.raises(ValueError, match=r"Write it with jax\.numpy"):
        jaxact.audit(np.tanh)


def symptoms(report):
    return [fault.symptom for fault in report.faults]


def test_on_a_kink_any_slope_between_the_two_sides_is_right():
    report = jaxact.audit(lambda x: jnp.maximum(x, 1), dtypes="float32", domain=(1, 1))
    assert report["float32"].slope_ulp.error == 0


def test_a_declared_surrogate_gives_the_true_slope():
    report = jaxact.audit(
        jnp.positive, surrogate=jnp.square, dtypes="float16", domain=(1, 1)
    )
    assert report["float16"].slope_ulp[2:] == (1, 2)


def test_a_true_overflow_is_no_error():
    report = jaxact.audit("exponential", dtypes="float16", domain=(10, 200))
    assert 0.4 < report["float16"].value_ulp.error <= 0.6
    assert symptoms(report) == []


@pytest.mark.parametrize(
    "fn", [safe_log, lambda x: safe_log(x) * jax.scipy.special.i0e(0 * x)]
)
def test_a_constant_from_finfo_is_that_of_the_dtype(fn):
    found = jaxact.audit(fn, dtypes="float16", domain=(-1e-5, -1e-6))["float16"]
    assert found.value_ulp.expected == pytest.approx(-14 * math.log(2))


def test_without_a_formula_the_value_s_rate_comes_from_its_values():
    def fn(x):
        return quantized(x) * jax.scipy.special.i0e(0 * x)

    with jax.enable_x64(True):
        value, slope = Reference(fn, surrogate=True).exactly(np.array([2064.0]), None)
    assert (value.result, value.rate, slope.result) == (
        7,
        pytest.approx(0, abs=1e-3),
        1,
    )


def test_a_surrogate_slope_does_not_widen_the_value_s_unit():
    report = jaxact.audit(
        quantized, surrogate=True, dtypes="bfloat16", domain=(2064, 2064)
    )
    assert report["bfloat16"].value_units == (7 * 2**5, 2064, 0, 7)
    assert symptoms(report) == ["inaccurate value"]


def test_a_reference_s_values_alone_give_the_unit():
    def shifted(x):
        return np.asarray(x) - 1

    found = jaxact.audit(
        lambda x: shifted(x) + 2**-10, shifted, dtypes="float16", domain=(1, 1)
    )
    assert (
        found["float16"].value_ulp.error,
        round(found["float16"].value_units.error, 3),
    ) == (2**14, 1)


def test_the_value_under_grad_is_measured_too():
    x = np.float32([1.5])
    scanner = Scanner(two_values, Reference(two_values), "float32")
    scanner._known = Accuracy(value_units=jaxact.Worst(8), slope_units=jaxact.Worst(8))
    worst = scanner.scan([x]).value_units
    assert worst[2:] == pytest.approx((scipy.special.expit(1.5), math.tanh(1.5)))


def test_a_wrong_result_at_zero_is_not_taken_for_flushing():
    def fn(x):
        return jnp.where(x == 0, 1, x)

    report = jaxact.audit(fn, "identity", dtypes="bfloat16", domain=(0, 0))
    assert symptoms(report) == ["inaccurate value", "inaccurate slope", "lost slope"]


@pytest.mark.parametrize(
    ("rule", "dtype", "is_faulty"),
    [
        (lambda g: jnp.clip(g, -1e6, 1e6), "float32", True),
        (lambda g: jnp.clip(g, -1e6, 1e6), "float16", False),  # It holds none so large.
        (abs, "float16", True),
        (lambda g: jnp.where(abs(g) < 1e-6, 0, g), "float32", True),
        (lambda g: g.astype("float16").astype(g.dtype), "float32", False),
    ],
)
def test_cotangents_of_every_usual_size_are_tried(rule, dtype, is_faulty):
    fn = with_backward(lambda slope, g: slope * rule(g))
    assert bool(revealing(fn, dtype)) == is_faulty


@pytest.mark.parametrize(
    ("dtype", "ulps", "is_faulty"),
    [("float16", 8, False), ("float16", 9, True), ("float8_e5m2", 3, True)],
)
def test_an_error_is_a_fault_from_over_8_units_and_in_8_bits_sooner(
    dtype, ulps, is_faulty
):
    off = 1 + ulps * float(jnp.finfo(dtype).eps)
    report = jaxact.audit(
        lambda x: np.full(x.shape, off), np.ones_like, dtypes=dtype, domain=(1, 1)
    )
    assert report[dtype].value_ulp.error == ulps
    assert symptoms(report) == ["inaccurate value"] * is_faulty


def test_every_8_bit_input_is_tried():
    report = jaxact.audit(
        np.square, jnp.square, dtypes=["float8_e4m3fn", "float8_e5m2"]
    )
    # Without its NaNs and infinities. One type has no inf, so 22² and on give NaN.
    assert [found.inputs for found in report.dtypes.values()] == [254, 248]
    assert abs(report["float8_e4m3fn"].witnesses["nonfinite_values"]) == 22
    assert report["float8_e5m2"].witnesses == {}
    assert symptoms(report) == ["non-finite value"]


def test_a_lookup_table_has_its_values_judged():
    every = np.arange(256, dtype=np.uint8).view(jnp.float8_e4m3fn)
    table = scipy.special.expit(every.astype(float)).astype(every.dtype)

    def lookup(x):
        return table[x.view(np.uint8)]

    report = jaxact.audit(lookup, "sigmoid", dtypes=every.dtype)
    found = report[every.dtype]
    assert (found.value_ulp.error <= 0.5, symptoms(report)) == (True, [])
    assert math.isnan(found.slope_ulp.error)
    assert "not measured" in str(report)
    table[every == 3] = 0.25
    (fault,) = jaxact.audit(lookup, "sigmoid", dtypes=every.dtype).faults
    assert (fault.x, fault.cure) == (3, "JAX cannot trace it.")
    with pytest.raises(ValueError, match="lookup is not elementwise: it maps"):
        jaxact.audit(lookup, "sigmoid", dtypes="float16")


def test_a_numpy_kernel_may_be_the_function_or_the_reference():
    def in_place(x):
        return np.tanh(x, out=x)

    def callback(x):
        return jax.pure_callback(np.tanh, x, x, vmap_method="expand_dims")

    for pair in (in_place, "tanh"), (callback, "tanh"), ("tanh", np.tanh):
        found = jaxact.audit(*pair, dtypes="float16", domain=(1, 2))["float16"]
        assert 0.4 < found.value_ulp.error < 1
    for mixing in scipy.special.softmax, lambda x: np.asarray(x) * np.arange(x.size):
        with pytest.raises(ValueError, match="is not elementwise"):
            jaxact.audit(mixing, "tanh")


def log_jacobian(u):
    return jnp.log(1 - jnp.tanh(u) ** 2)


def test_what_there_is_no_time_for_is_counted():
    report = jaxact.audit(jnp.sin, seconds=1e-9)
    assert report.out_of_time == ("float32", "bfloat16", "float16")
    for found in report.dtypes.values():
        assert found.unverified > 0.9 * found.inputs
    assert "raise `seconds`" in str(report)


@pytest.mark.slow
def test_a_formula_that_needs_endless_digits_still_has_its_fault_found():
    report = jaxact.audit(log_jacobian, seconds=3)
    assert all(0 < a.unverified < a.inputs for a in report.dtypes.values())
    assert {fault.kind for fault in report.faults} == {"cancellation"}


def test_a_function_may_close_over_numpy_s_float64():
    weights = np.array([3.0, 2.0])

    def line(x):
        return jnp.polyval(weights, x.astype(float)).astype(x.dtype)

    assert jaxact.audit(line, dtypes="float16", domain=(1, 2)).faults == ()
    assert jaxact.describe(line).linear
