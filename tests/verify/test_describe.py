import dataclasses
import json
import math

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest

import jaxact
from jaxact._activations import RECORDS
from jaxact._verify.cost import cost

INF = math.inf


def near(expected, tolerance=1e-6):
    return pytest.approx(expected, rel=0, abs=tolerance, nan_ok=True)


@pytest.mark.parametrize(
    "record", [r for r in RECORDS if r.kind == "elementwise"], ids=lambda r: r.label
)
@pytest.mark.slow
def test_each_record_claims_what_is_measured(record):
    claims, found = record.claims, jaxact.describe(record)
    assert found.range == near(claims.range, 1e-12)
    # There is no limit beyond the end of a domain, and none for snake's slope.
    exists = np.isinf(claims.domain)
    assert found.limits == near(tuple(np.where(exists, claims.limits, np.nan)), 1e-12)
    exists &= record.name != "snake"
    assert found.slopes == near(tuple(np.where(exists, claims.slopes, np.nan)), 1e-12)
    assert found.monotonic == claims.monotonic
    assert found.symmetry == claims.symmetry
    assert found.kinks == near(tuple(sorted(claims.kinks)))
    poles = filter(math.isfinite, claims.domain)
    assert found.jumps == near(tuple(sorted([*claims.jumps, *poles])))


@pytest.mark.slow
def test_an_interior_minimum_is_the_one_mpmath_finds():
    x = mpmath.findroot(lambda x: mpmath.ncdf(x) + x * mpmath.npdf(x), -0.75)
    found = jaxact.describe(lambda x: jax.nn.gelu(x, approximate=False))
    assert found.range == near((float(x * mpmath.ncdf(x)), INF), 1e-13)
    assert found.mean == near(0.5 / math.sqrt(math.pi), 1e-9)
    assert found.dead_zones == ()  # Its slope is 0 far left only by underflow.
    assert found.witnesses["monotonic"].startswith("falls from")


CASES = {
    "hidden kinks": (
        lambda x: x + 1e-4 * abs(x - 1.234567) + abs(x + 500) + abs(x + 500.01),
        {"kinks": (-500.01, -500, 1.234567), "jumps": ()},
    ),
    "a small jump": (
        lambda x: jnp.tanh(x) + 1e-5 * (x > math.e),
        {"kinks": (), "jumps": (math.e,), "range": (-1, 1.00001)},
    ),
    "elu is smooth only at alpha = 1": (
        jaxact.get("elu", alpha=1.001),
        {"kinks": (0,), "differentiable": False},
    ),
    "steep but smooth": (
        lambda x: jnp.tanh(1e4 * x),
        {"differentiable": True, "dead_zones": (), "non_saturating": False},
    ),
    "a surrogate hides no jump and adds no kink": (
        jaxact.get("step", surrogate=jaxact.hard_tanh),
        {"kinks": (), "jumps": (0,), "dead_mass": math.erfc(0.5**0.5)},
    ),
    "oscillating": (
        jnp.sin,
        {"range": (-1, 1), "limits": (math.nan,) * 2, "non_saturating": True},
    ),
    "growing swings": (
        lambda x: x * jnp.sin(x),
        {"range": (-INF, INF), "symmetry": "even", "differentiable": True},
    ),
    "cancellation far from 0": (
        lambda x: 1 + jnp.tanh(x - 30),
        {"range": (0, 2), "differentiable": True, "monotonic": True, "dead_zones": ()},
    ),
    "slow growth": (jnp.arcsinh, {"range": (-INF, INF), "slopes": (0, 0)}),
    "a slow limit": (jnp.arctan, {"range": (-math.pi / 2, math.pi / 2)}),
    "a cusp": (lambda x: jnp.sqrt(abs(x)), {"kinks": (0,), "jumps": ()}),
    "the end of a domain": (jnp.log, {"range": (-INF, INF), "symmetry": None}),
    "a pole": (lambda x: (x - 0.3) ** -2, {"jumps": (0.3,), "range": (0, INF)}),
    "a formula that overflows": (
        lambda x: jnp.log(1 + jnp.exp(x)),
        {"range": (0, INF), "slopes": (0, 1), "monotonic": True},
    ),
    "a divergent mean": (
        lambda x: jnp.exp(x * x),
        {"mean": math.nan, "gain": math.nan, "zero_centered": False},
    ),
    "a falling line": (
        lambda x: 3 - 2 * x,
        {"linear": True, "monotonic": True, "limits": (INF, -INF)},
    ),
    "float32 inside": (
        lambda x: jax.nn.relu(x.astype("float32") - 0.3),
        {"kinks": (0.3,), "jumps": (), "linear": False},
    ),
    "a pole on a round number": (
        lambda x: x / (2 + x),
        {"limits": (1, 1), "slopes": (0, 0), "non_saturating": False, "jumps": (-2,)},
    ),
    "kinks far out": (
        lambda x: jnp.clip(x, -5000, 3e12),
        {"kinks": (-5000, 3e12), "differentiable": False, "limits": (-5000, 3e12)},
    ),
    "saturation far out": (
        lambda x: 1e12 * jnp.tanh(x / 1e12),
        {"range": (-1e12, 1e12), "non_saturating": False},
    ),
    "a needle far out": (
        lambda x: jnp.tanh(x) + jnp.exp(-(((x - 7000) / 1e-3) ** 2)),
        {"range": (-1, 2), "monotonic": False},
    ),
    "a pole, and no exact rule": (
        lambda x: x / (2 + x) + 0 * jax.scipy.special.i0e(jnp.tanh(x)),
        {"limits": (1, 1), "non_saturating": False},
    ),
    "a limit that takes for ever": (
        lambda x: 1 - 1 / jnp.log(3 + x * x),
        {"limits": (1, 1), "range": (1 - 1 / math.log(3), 1)},
    ),
    "a vertical tangent": (lambda x: jnp.cbrt(x - 1), {"kinks": (1,), "jumps": ()}),
    "endless swings": (
        lambda x: jnp.sin(1 / x),
        {"range": (-1, 1), "differentiable": False},
    ),
    "a point apart": (lambda x: jnp.where(x == 1.5, 0, x), {"jumps": (1.5,)}),
    "a rounded constant": (jax.nn.hard_silu, {"kinks": (-3, 3), "jumps": ()}),
    "selu": (jax.nn.selu, {"self_normalizing": True, "zero_centered": True, "gain": 1}),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_unregistered_functions(case):
    fn, expected = CASES[case]
    found = jaxact.describe(fn)
    for name, value in expected.items():
        assert getattr(found, name) == (
            value if isinstance(value, str | None) else near(value)
        )


@pytest.mark.slow
def test_many_breaks_are_all_found_and_shown_briefly():
    stairs = jaxact.describe(jnp.floor)
    assert set(range(-1000, 1001)) <= set(stairs.jumps)
    assert "..., -2, -1, 0, 1, ..." in str(stairs)
    arches = jaxact.describe(lambda x: abs(jnp.sin(x)))
    assert arches.jumps == ()
    assert [x for x in arches.kinks if abs(x) < 1000] == near(
        [k * math.pi for k in range(-318, 319)]
    )


def test_each_negative_verdict_has_a_witness():
    relu, sigmoid = jaxact.describe("relu", jax.nn.sigmoid)
    assert (relu.dead_zones, relu.dead_mass) == (((-INF, 0),), 0.5)
    assert (relu.saturates_left, relu.saturates_right) == (True, False)
    assert (relu.gain, relu.fixed_point.verdict) == (near(2**0.5), "collapses")
    assert relu.cheap
    assert relu.cost.transcendentals == 0 < sigmoid.cost.transcendentals
    for found in relu, sigmoid:
        negative = {k for k, v in found.to_dict().items() if v is False or v is None}
        assert set(found.witnesses) == negative - {"saturates_right"}
    assert "0.398942" in relu.witnesses["zero_centered"]


def test_a_description_is_frozen_and_prints_and_converts():
    found = jaxact.describe("relu")
    with pytest.raises(dataclasses.FrozenInstanceError):
        found.monotonic = False
    assert json.loads(json.dumps(found.to_dict()))["kinks"] == [0]
    assert str(found).startswith("relu meets 3 of the 5 textbook ideals")
    assert "kink at 0" in repr(found)
    assert "kink at 0" in found._repr_html_()


def test_a_comparison_fits_a_terminal_and_keeps_names_as_text():
    odd = "[red]<b>:+1:"
    table = jaxact.describe("leaky_relu", "selu", jax.nn.sigmoid, **{odd: "relu"})
    assert [d.name for d in table] == ["leaky_relu", "selu", "jax.nn.sigmoid", odd]
    assert table[odd] is table[-1]
    assert max(map(len, str(table).splitlines())) <= 80
    for shown in table, table[odd]:
        assert odd in str(shown)
        assert "[red]&lt;b&gt;:+1:" in shown._repr_html_()


def test_bad_targets_are_refused():
    with pytest.raises(ValueError, match="not elementwise"):
        jaxact.describe("softmax")
    with pytest.raises(TypeError, match="at least one activation"):
        jaxact.describe()


@pytest.mark.parametrize("operations", [16, 17])
def test_up_to_16_operations_are_cheap(operations):
    def chain(x):
        y = x
        for k in range(operations):
            y = y + x if k % 2 else y * x
        return y

    found = jaxact.describe(chain)
    assert (found.cost.flops, found.cheap) == (operations, operations <= 16)


def test_the_formula_gives_the_range_and_the_breaks_however_narrow_or_far():
    def fn(x):
        needle = jax.nn.relu(1 - 2.0**30 * abs(x - 5))
        return 3 * needle + jnp.where(x > 1e9, -1.0, 0.0)

    found = jaxact.describe(fn)
    assert (found.range, found.jumps) == ((-1, 3), (1e9,))
    assert found.kinks == near((5 - 2.0**-30, 5, 5 + 2.0**-30), 1e-14)
    assert found.sampled == ("dead_zones",)
    assert "-1 .. 3\n" in str(found)


def test_a_sampled_figure_is_marked():
    knots = np.array([0.0, 1000, 2000, 4000]), np.array([0.0, 1000, 2000, 0])
    table = jaxact.describe(
        lambda x: jnp.interp(x, *knots) * jax.scipy.special.i0e(0 * x),
        lambda x: jnp.log1p(jnp.log1p(abs(x))),
    )
    tent, slow = table
    assert (tent.range, tent.kinks) == ((0, 2000), (0, 2000, 4000))
    assert {"range", "kinks", "limits"} <= set(tent.sampled)
    assert "0 .. 2000 (sampled)" in str(tent)
    assert (slow.range, slow.limits) == ((0, INF), (INF, INF))
    assert "0 .. inf~" in str(table)


def test_the_cost_is_that_of_the_definition():
    assert cost(jaxact.sigmoid) == cost(lambda x: 1 / (1 + jnp.exp(-x))) == (3, 1)
