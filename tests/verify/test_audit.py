import json
import math

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest

import jaxact
from jaxact._probe.pieces import CHUNK
from jaxact._probe.reference import Reference
from jaxact._probe.scan import Accuracy, Scanner
from jaxact._probe.ulp import sweep

ONE = 0x3F800000


def bits(x):
    return int(np.float32(x).view(np.uint32))


def test_finds_the_float16_nan_in_the_slope_of_jax_nn_gelu():
    found = jaxact.audit(jax.nn.gelu, dtypes="float16")[jnp.float16]
    assert found.inputs == 2**16 - 2**11  # All but the infinities and NaNs.
    assert found.nonfinite_values == 0 < found.nonfinite_slopes
    assert found.slope_ulp.error == math.inf
    x = jnp.float16(found.witnesses["nonfinite_slopes"])
    assert np.isnan(jax.grad(jax.nn.gelu)(x))


def test_finds_the_lost_bfloat16_slope_of_jnp_tanh_and_none_in_ours():
    theirs = jaxact.audit(jnp.tanh, "tanh", dtypes="bfloat16")["bfloat16"]
    x = theirs.witnesses["lost_slopes"]
    assert 3 < abs(x) < 4
    assert jax.grad(jnp.tanh)(jnp.bfloat16(x)) == 0
    ours = jaxact.audit("tanh", dtypes="bfloat16")["bfloat16"]
    assert (ours.lost_slopes, ours.witnesses) == (0, {})
    assert 0.4 < ours.value_ulp.error <= 0.6


def test_the_worst_error_is_the_one_mpmath_sees():
    report = jaxact.audit(jnp.tanh)
    assert list(report.dtypes) == ["float32", "bfloat16", "float16"]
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

    assert jaxact.audit(off, dtypes="float16")["float16"].slope_ulp.error == 0
    found = jaxact.audit(off, "identity", dtypes="float16")["float16"]
    assert found.slope_ulp.error == 256
    assert found.nonfinite_values > 0  # The true value does not overflow.


def test_a_loss_that_float64_shares_is_counted():
    x = np.arange(2**16, dtype=np.uint16).view(jnp.bfloat16)
    x = x[np.isfinite(x.astype(np.float32))]
    flat = x[np.asarray(jax.jit(jax.vmap(jax.grad(jnp.tanh)))(x) == 0)].astype(float)
    lost = sum(mpmath.sech(v) ** 2 >= 2.0**-110 for v in flat[abs(flat) < 100])
    report = jaxact.audit(jnp.tanh, dtypes="bfloat16")
    assert (report["bfloat16"].lost_slopes, report.exact) == (lost, True)
    assert lost == 892


def test_a_reference_that_overflows_in_float64_is_still_exact():
    found = jaxact.audit("softplus", jaxact.textbook("softplus"), dtypes="float16")
    assert found["float16"].witnesses == {}
    assert found["float16"].value_ulp.error <= 0.6


def test_where_the_formula_is_undefined_nothing_is_judged():
    found = jaxact.audit(jnp.sqrt, dtypes="float16")["float16"]
    assert found.unverified == found.nonfinite_values == 2**15 - 2**10 - 1
    assert found.value_ulp.error <= 0.5


@pytest.mark.parametrize("dtype", ["float64", "float32", "bfloat16", "float16"])
def test_a_domain_limits_the_inputs(dtype):
    found = jaxact.audit(jnp.log, dtypes=dtype, domain=(1, 2))[dtype]
    assert found.witnesses == {}
    assert 1 <= found.value_ulp.x <= 2
    expected = {"bfloat16": 2**7 + 1, "float16": 2**10 + 1}
    assert (
        found.inputs == expected[dtype] if dtype in expected else found.inputs > 50_000
    )


def test_float64_is_measured_to_a_fraction_of_its_ulp():
    error, x, actual, _ = jaxact.audit(jnp.tanh, dtypes="float64")["float64"].value_ulp
    with mpmath.workprec(200):
        distance = abs(actual - mpmath.tanh(x))
    assert error == pytest.approx(float(distance) / math.ulp(actual), rel=1e-6)
    # Down to where one ULP is subnormal.
    ours = jaxact.audit("sigmoid", dtypes="float64", domain=(-700, -660))["float64"]
    assert 0.4 < ours.value_ulp.error < 3


def test_a_primitive_with_no_exact_rule_is_named():
    report = jaxact.audit(jax.scipy.special.i0e, dtypes="float16")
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
        lambda x: jnp.exp(x) - 1,
        lambda x: jnp.where(x > 0.3, x + jnp.sin(30 * x), jnp.sqrt(abs(x))),
        pytest.param(jnp.round, marks=pytest.mark.slow),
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
    with pytest.raises(ValueError, match=r"Write it with jax\.numpy"):
        jaxact.audit(np.tanh)
