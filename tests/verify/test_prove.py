"""A false "proved" is the worst fault there could be, so these try to get one."""

import json
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import flint
import jax
import jax.numpy as jnp
import pytest
from mpmath import mp

import jaxact
from jaxact import enclose, prove

INF, LARGEST = math.inf, sys.float_info.max


def holds_tightly(found, low, high):
    return low - 1e-9 <= found[0] <= low and high <= found[1] <= high + 1e-9


def test_the_extremes_are_those_of_mpmath():
    with mp.workdps(40):
        at = mp.findroot(lambda x: mp.ncdf(x) + x * mp.npdf(x), -0.75)
        found = (
            enclose("gelu", domain=(-1e4, 3)),
            enclose(lambda x: jax.nn.gelu(x, approximate=False), domain=(-1e4, 3)),
        )
        assert holds_tightly(found[1], at * mp.ncdf(at), 3 * mp.ncdf(3))
        assert found[0][0] < found[1][0] - 5e-5  # The tanh form dips deeper.

        def silu(x):
            return x / (1 + mp.exp(-x))

        steepest = mp.diff(silu, mp.findroot(lambda x: mp.diff(silu, x, 2), 2.4))
        for fn in "silu", jax.nn.silu:
            assert holds_tightly(enclose(fn, order=1), 1 - steepest, steepest)


@pytest.mark.parametrize(
    ("fn", "order", "expected"),
    [
        ("sigmoid", 0, (0, 1)),
        ("sigmoid", 1, (0, 0.25)),
        ("relu", 0, (0, LARGEST)),
        ("step", 1, (0, INF)),
        (jax.nn.softplus, 1, (0, 1)),  # JAX writes it with max and abs, which tie at 0.
        (lambda x: x / jnp.sqrt(1 + x * x), 0, (-1, 1)),
        (lambda x: x + jnp.sin(x) ** 2, 1, (0, 2)),
        (lambda x: 1 / (x - 0.3), 0, (-INF, INF)),
        (jnp.exp, 0, (0, INF)),
        (lambda x: jnp.where(x < 3, jnp.tanh(x), INF), 0, (-1, INF)),
    ],
)
def test_enclosures_on_the_whole_line(fn, order, expected):
    assert enclose(fn, order) == expected


def test_an_enclosure_holds_the_part_that_is_defined():
    assert enclose(jnp.sqrt, domain=(-4, 9)) == (0, 3)
    with pytest.raises(ValueError, match="undefined all over"):
        enclose(jnp.sqrt, domain=(-4, -1))


def test_a_monotonic_function_has_its_extremes_at_the_ends():
    assert enclose(lambda x: x - x / 2, domain=(0.25, 0.75)) == (0.125, 0.375)


def test_too_little_work_gives_a_wider_bound_and_no_proof():
    low, high = enclose("silu", 1, work=100)
    assert low < -0.1
    assert high > 1.1
    found = prove("silu", lipschitz=1.1, work=100)
    assert (found.verdict, bool(found), found.witness) == ("undecided", False, None)
    assert found.interval[0] < found.interval[1]
    assert prove("silu", lipschitz=1.1)


def bump(x, at=700.0, width=1e-6):
    return jnp.exp(-(((x - at) / width) ** 2))


def lying(value, slope):
    fn = jax.custom_jvp(value)
    fn.defjvp(lambda x, t: (value(*x), slope * t[0]))
    return fn


@jaxact.activation(claims=jaxact.Claims(textbook=lambda m, x: m.tanh(x)))
def tanh(x):
    """With the name and the textbook formula of one of jaxact's own."""
    return 2 * jnp.tanh(x)


RANGE, ANY = {"range": (-1, 1)}, {"range": (-INF, INF)}
RISING = {"monotonic": True}
# A function, a claim that it breaks, and the interval in which it breaks it.
FALSE = {
    "needle": (lambda x: jnp.tanh(x) + bump(x), RANGE, 700, 1e-4),
    "needle off any round number": (
        lambda x: jnp.tanh(x) / 2 - 2 * bump(x, -math.e * 1e5),
        RANGE,
        -math.e * 1e5,
        1e-5,
    ),
    "needle's flank": (lambda x: x + 1e-5 * bump(x), RISING, 700, 1e-5),
    "steep needle": (lambda x: 1e-5 * bump(x), {"lipschitz": 1}, 700, 1e-5),
    "one point": (lambda x: jnp.where(x == 1.37, 2, jnp.tanh(x)), RANGE, 1.37, 0),
    "dent at one point": (lambda x: jnp.where(x == 1.37, 1.3, x), RISING, 1.37, 1e-15),
    "jump": (lambda x: x - 1e-12 * (x > 3.3), RISING, 3.3, 1e-15),
    "jump under any ULP": (lambda x: x - 1e-30 * (x >= 3.3), RISING, 3.3, 1e-15),
    "jump at 0": (lambda x: jnp.where(x > 0, x - 1e-20, x), RISING, 0, 1e-15),
    "jump between floats": (lambda x: x - 1e-9 * (3 * x > 1), RISING, 1 / 3, 1e-15),
    "jump in a falling gap": (lambda x: x + 1e-9 * (-x > 7.7), RISING, -7.7, 1e-14),
    "jump far out": (lambda x: jnp.tanh(x) - 1e-9 * (x > 1e200), RISING, 1e200, 1e185),
    "upward jump": (lambda x: 1e-20 * (x > 0.1), {"lipschitz": 1e6}, 0.1, 1e-15),
    "sawtooth": (lambda x: x - jnp.floor(x), RISING, 0, 0),
    "pole": (lambda x: -1 / (x - 0.3), RISING, 0.3, 1e-15),
    "pole between floats": (lambda x: -1 / (3 * x - 1), RISING, 1 / 3, 1e-15),
    "faint pole": (lambda x: 1e-12 / (x * x - 2) + jnp.tanh(x) / 2, RANGE, None, None),
    "tangent": (jnp.tan, RISING, None, None),
    "hole": (lambda x: (x - 5.5) / (x - 5.5), {"range": (0, 2)}, 5.5, 0),
    "hole in a branch": (lambda x: jnp.where(x > 5, 1 / (x - 5.5), 0), ANY, 5.5, 0),
    "undefined": (lambda x: 0 * jnp.log(x), RANGE, 0, 0),
    "NaN branch": (lambda x: jnp.where(x > 9e9, jnp.nan, 0), RANGE, None, None),
    "infinite branch": (
        lambda x: jnp.where(x < 3, x, INF),
        {"range": (-INF, INF)},
        None,
        None,
    ),
    "just past a limit": ("sigmoid", {"range": (0, 1 - 2**-53)}, None, None),
    "just too steep": ("sigmoid", {"lipschitz": 0.25 - 1e-12}, 0, 1e-5),
    "lying slope": (lying(jnp.sin, 1.0), RISING, None, None),
    "stopped gradient": (lambda x: x - 2 * jax.lax.stop_gradient(x), RISING, 0, 0),
    "lying textbook": (tanh, RANGE, -1, 0),
    "just too low": (lambda x: jnp.sin(x) * (1 + 2**-52) / 2 - 0.5, RANGE, None, None),
    "too steep downward": (lambda x: -2 * jnp.tanh(x), {"lipschitz": 1}, 0, 0),
    "too steep upward": (lambda x: 2 * jnp.tanh(x), {"lipschitz": 1}, 0, 0),
    "downward jump": (lambda x: -1e-20 * (x > 0.1), {"lipschitz": 1e6}, 0.1, 1e-15),
    "jump in a product": (lambda x: x * (x > 1e-9), {"lipschitz": 1}, 1e-9, 1e-20),
    "guarded pole": (lambda x: jnp.where(x == 0, 0, -1 / x), RISING, 0, 1e-15),
    "steep far out": (
        lambda x: jnp.hypot(x, 1e100) + x,
        {"lipschitz": 1.9},
        None,
        None,
    ),
    "only the last claim": (jnp.tanh, {**RANGE, **RISING, "lipschitz": 0.9}, 0, 0),
    "faint rise": (lambda x: 1e-30 * x, {"monotonic": "decreasing"}, 0, 0),
    "faint fall": (lambda x: -1e-30 * x, RISING, 0, 0),
    "far to the left": (lambda x: 2.0 * (x < -1e300), RANGE, -LARGEST, 0),
    "rising": ("relu", {"monotonic": "decreasing"}, 0, 0),
}


@pytest.mark.parametrize("name", FALSE)
def test_a_false_claim_is_refuted_where_it_fails(name):
    fn, claim, at, within = FALSE[name]
    found = prove(fn, **claim)
    assert (found.verdict, bool(found)) == ("refuted", False)
    assert at is None or abs(found.witness - at) <= within
    assert repr(found.witness) in str(found)


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: 1e-300 / (x * x - 2),  # No float is near enough to see the pole.
        lambda x: jnp.where(3 * x == 1, 5.0, 0),  # No float is on the spike.
        lambda x: 2 * jnp.sin(x.astype("int32")),
        lambda x: (0.99 * jnp.tanh(x)).astype("float8_e5m2").astype(x.dtype) * 1.01,
        lambda x: 3 * jax.scipy.special.i0e(x),
        lambda x: jax.lax.reduce_precision(0.99 * jnp.tanh(x), 8, 1) * 1.01,
    ],
)
def test_a_false_claim_with_no_witness_stays_undecided(fn):
    found = prove(fn, **RANGE)
    assert (found.verdict, bool(found)) == ("undecided", False)


@pytest.mark.parametrize(
    ("fn", "claim", "evidence"),
    [
        ("hard_sigmoid", {"lipschitz": 1 / 6}, "slope 0.16666666666666666 + 9.3e-18."),
        (lambda x: -1 - jnp.exp(-x * x - 99), RANGE, "the value is -1.0 - 1e-43."),
        (lambda x: -jnp.exp(x - 1000), RISING, "the slope -5.075959e-435."),
        (lambda x: 3 * jnp.cos(x), {"range": (-9, 2)}, "the value is 3."),
        (jnp.log, RANGE, "undefined at x = 0.0, and gives -inf."),
    ],
)
def test_the_evidence_visibly_breaks_the_claim(fn, claim, evidence):
    assert prove(fn, **claim).reason.endswith(evidence)


def test_a_hole_that_the_code_does_not_have_refutes_nothing():
    found = prove(
        lambda x: 1 / ((x + 1e-30) - x - 1e-30), range=(-INF, INF), domain=(1, 1)
    )
    assert (found.verdict, found.interval) == ("undecided", (1, 1))


def test_a_value_that_may_be_undefined_is_no_evidence():
    def fn(x):
        return 5 + jnp.sqrt(jnp.exp(x) * jnp.exp(-x) - 1 - 1e-300)

    assert prove(fn, **RANGE, domain=(1, 1)).verdict == "undecided"


def test_what_resisted_is_named():
    low, high = prove(lambda x: jnp.where(3 * x == 1, 5.0, 0), **RANGE).interval
    assert low <= 1 / 3 <= high
    assert high - low < 1e-15
    assert "bessel_i0e" in prove(jax.scipy.special.i0e, **RANGE).reason
    with pytest.raises(ValueError, match="no exact rule for bessel_i0e"):
        enclose(jax.scipy.special.i0e)


@jaxact.activation
def isru(x, alpha=1.0):
    return x * jax.lax.rsqrt(1 + alpha * x * x)


TRUE = {
    "jax.nn.elu": (jax.nn.elu, {"range": (-1, INF), "lipschitz": 1}),
    "jax.nn.softplus": (jax.nn.softplus, {"range": (0, INF), "lipschitz": 1}),
    "a jaxact call inside": (lambda x: jaxact.leaky_relu(3 * x - 1), {"lipschitz": 3}),
    "your own activation": (lambda x: isru(x, 4.0), {"range": (-0.5, 0.5)}),
    "an upward jump": (lambda x: x + (x > 0.1), {}),
    "a staircase": (jnp.floor, {}),
    "piecewise": (
        lambda x: jnp.piecewise(x, [x < 0, x > 1], [0, 1, lambda x: x]),
        RANGE,
    ),
    "a maximum over an axis": (
        lambda x: jnp.stack([x, x / 8]).max(0),
        {"lipschitz": 1},
    ),
    "a product with a test": (lambda x: x * (x > 0), {"lipschitz": 1}),
    "symlog": (lambda x: jnp.sign(x) * jnp.log1p(abs(x)), {"lipschitz": 1}),
    "by copysign": (lambda x: jnp.copysign(jnp.log1p(abs(x)), x), {"lipschitz": 1}),
    "bent identity": (lambda x: (jnp.sqrt(x * x + 1) - 1) / 2 + x, {"lipschitz": 1.5}),
    "only on a domain": ("gelu", {"domain": (-0.75, INF)}),
    "one point": (jnp.sin, {"domain": (0, 0), "range": (0, 0)}),
}


@pytest.mark.parametrize("name", TRUE)
def test_a_true_claim_is_proved(name):
    fn, claims = TRUE[name]
    found = prove(fn, monotonic=True, **claims)
    assert (found.verdict, bool(found), found.witness) == ("proved", True, None)


def test_a_function_that_never_rises():
    assert prove(lambda x: -jnp.tanh(x), monotonic="decreasing", lipschitz=1)


def test_two_selections_that_share_a_condition_are_taken_together():
    def guarded(x):
        inner = jnp.where(x < -750, 0, x)
        return inner * jnp.exp(inner)

    assert prove(guarded, range=(-0.37, INF))
    assert prove(guarded, range=(-0.36, INF)).verdict == "refuted"


def test_a_refutation_outranks_a_claim_that_is_undecided():
    def spike(x):
        return jnp.where(3 * x == 1, 5.0, jnp.sin(x))

    assert prove(spike, **RANGE, **RISING).verdict == "refuted"


def test_a_later_proof_does_not_hide_a_claim_that_is_undecided():
    assert not prove(lambda x: jnp.where(3 * x == 1, -5.0, 0), **RANGE)


def test_threads_leave_flint_s_precision_alone():
    before, interval = flint.ctx.prec, sys.getswitchinterval()
    expected = enclose("silu", 1, work=3000)
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            found = set(pool.map(lambda _: enclose("silu", 1, work=3000), range(4)))
    finally:
        sys.setswitchinterval(interval)
    assert (flint.ctx.prec, found) == (before, {expected})


def test_a_proof_prints_and_converts():
    found = prove("elu", range=(-1, INF), monotonic=True, domain=(-3, 1e9))
    assert str(found) == (
        "proved: elu stays in [-1.0, inf] and never falls for x in [-3.0, 1000000000.0]"
    )
    assert json.loads(json.dumps(found.to_dict()))["verdict"] == "proved"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: prove("relu"), TypeError, "Give something to prove"),
        (lambda: prove("relu", range=(1, 0)), ValueError, "in that order"),
        (lambda: prove("relu", range=(0, math.nan)), ValueError, "in that order"),
        (lambda: prove("relu", range=1), TypeError, "two numbers"),
        (lambda: prove("relu", monotonic=False), ValueError, "each direction"),
        (lambda: prove("relu", lipschitz=-1), ValueError, "at least 0"),
        (lambda: prove("relu", **RISING, domain=(INF, INF)), ValueError, "no real"),
        (lambda: prove("relu", **RISING, work=0), ValueError, "positive"),
        (lambda: prove(lambda x: x - x.mean(), **RANGE), ValueError, "not elementwise"),
        (lambda: enclose("relu", order=2), ValueError, "0 for the value"),
    ],
)
def test_bad_arguments_are_refused(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_huge_formula_is_refused_quickly():
    def long(x):
        return jax.lax.fori_loop(0, 20_000, lambda _, y: y / 2, x)

    assert "over 10,000 operations" in prove(long, **RISING).reason


@pytest.mark.slow
def test_python_flint_loads_on_first_use():
    code = """
import sys, jaxact
jaxact.gelu(1.0), jaxact.meanfield.gain("relu")
assert "flint" not in sys.modules
assert jaxact.prove("relu", monotonic=True) and "flint" in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
