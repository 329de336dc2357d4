"""A program is read as the formula that it computes, or it is not read at all."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxact
from jaxact import enclose, prove
from jaxact._exact.nodes import X
from jaxact._jaxpr import positions, programs
from jaxact._probe.formula import formula
from jaxact._probe.run import settings
from tests.support.catalogue import ELEMENTWISE, each
from tests.support.formulas import allows, possible
from tests.tools.fuzz import programs as drawn
from tests.tools.fuzz.judge import judge

INF, NAN = math.inf, math.nan
ANY, RISING = {"range": (-INF, INF)}, {"monotonic": True}


@pytest.mark.parametrize(
    "seeds", [range(4), pytest.param(range(4, 100), marks=pytest.mark.slow)], ids=str
)
def test_drawn_programs_mean_what_they_compute(seeds):
    outcomes = [judge(drawn.program(drawn.text(seed))) for seed in seeds]
    assert outcomes.count("agreed") > 0.6 * len(outcomes)


def crossings(fn, rank):
    with settings():
        return positions.crossings(programs.trace(fn, positions.any_array(rank, float)))


def pairs(x):
    return jnp.stack([x, -x], -1)


ACROSS = {
    "a sum": lambda x: x - x.sum(0),
    "a size": lambda x: x / x.shape[0],
    "a count": lambda x: x + jnp.arange(x.shape[1]),
    "a flip": lambda x: lax.rev(x, [1]),
    "a shift": lambda x: lax.pad(x, 0.0, [(0, 0, 0), (1, -1, 0)]),
    "a sort": jnp.sort,
    "a running sum": lambda x: jnp.cumsum(x, 0),
    "a reshape": lambda x: x.T.reshape(x.shape),
    "a reshape that transposes": lambda x: lax.reshape(x, x.shape, (1, 0)),
    "a reshape of pairs": lambda x: pairs(x).reshape(2, *x.shape)[0],
    "an index": lambda x: x.ravel().at[(x > 0) * 1].get(wrap_negative_indices=False),
    "an update": lambda x: lax.dynamic_update_slice(x, jnp.ones((1, 1)), (0, 0)),
    "a scatter": lambda x: x.at[0].set(1.0, wrap_negative_indices=False),
    "every pair": lambda x: lax.map(lambda row: row + x, x),
    "a carry": lambda x: lax.scan(lambda c, row: (row, c), jnp.zeros(x.shape[1]), x)[1],
    "a window": lambda x: lax.reduce_window(x, -INF, lax.max, (1, 3), (1, 1), "SAME"),
    "within a branch": lambda x: lax.cond(True, jnp.sin, jnp.flip, x),
}
APART = {
    "pairs": lambda x: jnp.sort(jnp.flip(jnp.cumsum(pairs(x), -1), -1))[..., 0],
    "flat": lambda x: jnp.sin(x.ravel()).reshape(x.shape),
    "transposed": lambda x: jnp.sin(x.T).T,
    "a table": lambda x: jnp.take_along_axis(pairs(x), (x > 0)[..., None] * 1, -1),
    "a map": lambda x: lax.map(jnp.sin, x),
    "printed": lambda x: (jax.debug.print("{} {}", x.size, x.sum()), x)[1],
}


@pytest.mark.parametrize("name", [*ACROSS, *APART])
def test_the_structure_shows_whether_entries_stay_apart(name):
    assert bool(crossings((ACROSS | APART)[name], 2)) == (name in ACROSS)


def bounded_at_first(x):
    return jnp.concatenate([jnp.tanh(x[..., :5000]), x[..., 5000:]], -1)


def by_halves(x):
    half = (x.shape[-1] + 1) // 2
    return jnp.concatenate([jnp.tanh(x[..., :half]), x[..., half:]], -1)


# Samples of one axis show nothing amiss in these.
UNEVEN = {
    "long rows": bounded_at_first,
    "a distant mean": lambda x: x - jax.nn.relu(x.mean() - 1000),
    "long arrays": lambda x: jnp.tanh(x) if x.size < 10**6 else x,
    "all but the batch": lambda x: x - x.mean(range(1, x.ndim), keepdims=True),
    "images": lambda x: x if x.ndim == 4 else jnp.tanh(x),
}


@pytest.mark.parametrize("name", UNEVEN)
def test_what_is_not_one_function_of_each_entry_is_not_proved(name):
    found = prove(UNEVEN[name], **ANY)
    assert found.verdict == "undecided"
    assert "may not be elementwise" in found.reason


def test_what_is_not_elementwise_has_no_enclosure():
    for fn in bounded_at_first, by_halves:
        with pytest.raises(ValueError, match=r"not (be )?elementwise"):
            enclose(fn)
        assert formula(fn).root is None


def slope(fn):
    return jax.vmap(jax.grad(fn))


SIDES = np.array([3.0, 5.0]), np.array([12.0, 4.0])
# A program, and its least and greatest value on [-3, 3]. It is finite all over that.
RANGES = {
    "powers of a negative base": (
        lambda x: (x[..., None] ** jnp.arange(1.0, 4.0)).sum(-1),
        (-21, 39),
    ),
    "exp(-inf)": (lambda x: jnp.exp(jnp.where(x > 0, x - 3, -INF)), (0, 1)),
    "a NaN replaced": (lambda x: jnp.nan_to_num(jnp.sqrt(x + 1), nan=-4), (-4, 2)),
    "a NaN compared": (lambda x: jnp.where(jnp.sqrt(x) >= 0, 1.0, 7.0), (1, 7)),
    "a pole tamed": (lambda x: jnp.tanh(1 / x), (-1, 1)),
    "a fill value": (lambda x: jnp.take(SIDES[0], (x > 0) * 5, fill_value=7), (3, 7)),
    "a limit": (lambda x: jaxact.gelu(jnp.where(x > 0, -INF, 0)), (0, 0)),
    "a surrogate": (
        slope(jaxact.get("step", surrogate=lambda x: jnp.tanh(jnp.minimum(x, 1)) / 4)),
        (0, 0.25),
    ),
    "a mapped constant": (
        lambda x: 0 * x + jax.vmap(jnp.hypot, (0, None))(*SIDES)[1, 0],
        (13, 13),
    ),
    "a constant mapped crosswise": (
        lambda x: (
            0 * x
            + jax.vmap(jnp.hypot, (0, 1))(*[np.array([[0, 3.0], [4, 0]])] * 2)[0, 1]
        ),
        (5, 5),
    ),
    "an unused obstacle": (
        lambda x: jax.jit(lambda a, b: a)(x, jax.scipy.special.i0e(x)),
        (-3, 3),
    ),
}


@pytest.mark.parametrize("name", RANGES)
def test_a_program_has_the_range_that_it_computes(name):
    fn, (low, high) = RANGES[name]
    assert enclose(fn, domain=(-3, 3)) == pytest.approx((low, high), abs=1e-9)
    assert prove(fn, **ANY, domain=(-3, 3))


def test_a_polynomial_in_powers_never_falls():
    assert prove(RANGES["powers of a negative base"][0], **RISING, domain=(-3, 3))


@pytest.mark.parametrize(
    "fn",
    [
        lambda x: jnp.clip(jnp.array(NAN), 0, 1) * jax.nn.sigmoid(x),
        lambda x: jaxact.relu(jnp.sqrt(x)),
    ],
)
def test_a_nan_is_not_lost(fn):
    assert prove(fn, **ANY).reason.endswith("and gives nan.")


def test_a_slope_at_a_kink_is_the_one_that_the_activation_states():
    # JAX's derivative of its textbook formula is 0 there.
    (choices,) = possible(formula(slope(jaxact.sparse_sigmoid)).root, {X: [1.0]})
    assert allows(choices, 0.25)


@each(ELEMENTWISE)
@pytest.mark.slow
def test_an_activation_is_read_with_its_limits_and_its_slopes_at_kinks(record):
    def at_special_inputs(x):
        return record(jnp.select([x > 0, x < 0], [INF, -INF], NAN))

    cases = [(at_special_inputs, [-1.0, 0.0, 1.0])]
    if record.claims.seams:
        cases.append((slope(record), [*map(float, record.claims.seams)]))
    for fn, x in cases:
        with settings():
            results = np.asarray(fn(jnp.array(x))).tolist()
        found = possible(formula(fn).root, {X: x})
        assert all(map(allows, filter(None, found), results)) or None in found
        assert fn is not at_special_inputs or None not in found


def test_the_sign_of_a_zero_is_left_open():
    def signed(x):
        return jnp.copysign(1.0, x * jax.nn.relu(x))

    assert enclose(signed, domain=(-3, -1), work=500) == (-1, 1)
    for claim in {"range": (1, 1)}, {"range": (-1, -1)}, RISING:
        assert prove(signed, **claim, domain=(-3, -1), work=500).verdict == "undecided"

    def differently(x):  # These two zeros are one formula, and have opposite signs.
        return jnp.copysign(1.0, x * 0.0) * jnp.copysign(1.0, x * -0.0)

    assert not prove(differently, range=(0, 1), work=500)


def rounded(x):
    return x.astype("bfloat16").astype(x.dtype)


OBSTACLES = {
    "a cast to bfloat16 of only a part": lambda x: x - rounded(x),
    "a cast to bfloat16 of only": lambda x: rounded(x - rounded(x)),
    "only its rounding decides": lambda x: x * jnp.floor(1 / jnp.asarray(0.1)),
    "its rounding decides": lambda x: x ** (jnp.asarray(0.1) + 0.9),
    "overflows": lambda x: x / jnp.exp(1000.0),
    "an integer": lambda x: x * ((jnp.asarray(2**53) + 1) % 2),
    "an infinite input": lambda x: jaxact.silu(1 / x, 2.0),
    "platform_index": lambda x: lax.platform_dependent(x, cpu=abs, default=jnp.sin),
    "an array of type complex": lambda x: (x * 1j).imag,
    "an array of type key": lambda x: x * jax.random.uniform(jax.random.key(0)),
    "an array of type Ref": lambda x: x * jax.new_ref(jnp.ones((), x.dtype))[...],
}


@pytest.mark.parametrize("words", OBSTACLES)
def test_what_has_no_exact_meaning_is_named(words):
    found = prove(OBSTACLES[words], **ANY)
    assert found.verdict == "undecided"
    assert words in found.reason


def guarded_log(x):
    return jnp.log(jnp.maximum(x, jnp.finfo(x.dtype).tiny)) * 0.1


@pytest.mark.parametrize(
    ("fn", "domain", "assumed"),
    [
        (jnp.tanh, (-1, 1), None),
        (lambda x: jnp.nan_to_num(x) * 0.1, (-1, 1), None),
        (jnp.tanh, (-1, INF), "|x| is at most 1.8e+308"),
        (lambda x: jaxact.tanh(rounded(x)), (-1, 1), "a cast to bfloat16 changes"),
        (lambda x: x + x.astype("float32"), (-1, 1), "a cast to float32 changes"),
        (guarded_log, (-1, 1), "finfo(float64).tiny, and not float32's 1.175494e-38"),
        (lambda x: x if x.dtype == "float64" else -2 * x, (-1, 1), "input is float64"),
        (lambda x: -x if x.dtype == "float32" else x, (-1, 1), "another in float32"),
        (lambda x: -x if x.dtype == "float16" else x, (-1, 1), "another in float16"),
    ],
)
def test_a_proof_names_what_it_assumed(fn, domain, assumed):
    found = prove(fn, **RISING, domain=domain)
    assert found
    assert len(found.assumptions) == (assumed is not None)
    assert assumed is None or assumed in str(found)


def test_five_axes_are_read_too():
    assert not prove(lambda x: -x if x.ndim == 5 else x, **RISING)


def test_a_refutation_names_what_it_assumed():
    assert "finfo" in str(prove(guarded_log, range=(-10, INF)))


def test_a_formula_takes_finfo_from_the_dtype_and_rounds_no_other_constant():
    root = formula(guarded_log, dtype="float16").root
    (choices,) = possible(root, {X: [-1.0]})
    assert allows(choices, math.log(2**-14) * 0.1)
