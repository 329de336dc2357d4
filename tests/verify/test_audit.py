import json
import math

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest

import jaxact
from jaxact._probe.scan import CHUNK, Accuracy, Scanner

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
    assert "jnp.tanh against itself" in str(report)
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


def test_an_overflow_of_the_reference_is_counted_and_not_judged():
    found = jaxact.audit("softplus", jaxact.textbook("softplus"), dtypes="float16")
    assert found["float16"].witnesses == {"unverified": 710}
    assert found["float16"].value_ulp.error <= 0.6


def test_a_range_of_bit_patterns_finds_one_bad_input_and_merges():
    bad = np.uint32(ONE + 3 * CHUNK + 17).view(np.float32).item()
    scanner = Scanner(
        lambda x: x + (x == bad).astype(x.dtype) * 2.0**-20, lambda x: x, "float32"
    )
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
    scanner = Scanner(lambda x: jnp.exp(x * 3.0), None, "float32")
    starts = range(bits(9), bits(9) + 8 * CHUNK, CHUNK)
    apart = sum((scanner.patterns(i, i + CHUNK) for i in starts), Accuracy())
    assert scanner.patterns(starts.start, starts.stop) == apart
    assert apart.value_units.error < 2 < 8 < apart.value_ulp.error


def test_exhaustive_asks_for_every_pattern_and_shows_progress(monkeypatch, capsys):
    def patterns(self, start, stop, advance):
        advance(stop - start)
        return Accuracy(inputs=stop - start)

    monkeypatch.setattr(Scanner, "patterns", patterns)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    report = jaxact.audit("relu", dtypes="float32", exhaustive=True)
    assert report["float32"].inputs == 2**32
    assert "100%" in capsys.readouterr().err


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="not elementwise"):
        jaxact.audit(jax.nn.softmax)
    with pytest.raises(ValueError, match="one of float32, bfloat16, float16"):
        jaxact.audit("relu", dtypes="float64")
    with pytest.raises(ValueError, match=r"Write it with jax\.numpy"):
        jaxact.audit("tanh", np.tanh)
