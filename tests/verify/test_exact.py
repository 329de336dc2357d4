"""Drawn formulas, written once for JAX and once for mpmath.

Every enclosure must hold mpmath's values, and every exact value must be mpmath's.
"""

import itertools
import math
import operator

import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import strategies as st
from jax.scipy import special
from mpmath import mp

import jaxact
from jaxact._exact import points
from jaxact._exact.calculus import factored
from jaxact._exact.nodes import X
from jaxact._exact.search import Search
from jaxact._probe.formula import formula


def real(fn):
    """mpmath turns complex or infinite where a function is undefined."""

    def checked(*args):
        if isinstance(y := fn(*args), mp.mpc) or not mp.isfinite(y):
            raise ArithmeticError
        return y

    return checked


def moderate(fn):
    def checked(u):
        if abs(u) > 1e6:
            raise ArithmeticError
        return fn(u)

    return checked


def logistic(u):
    return 1 / (1 + mp.exp(-u))


# Each as (JAX, mpmath).
UNARY = {
    **{
        n: (getattr(jnp, n), moderate(getattr(mp, n)))
        for n in ("exp", "expm1", "sinh", "cosh")
    },
    **{
        n: (getattr(jnp, n), getattr(mp, n))
        for n in ("log", "log1p", "sqrt", "tanh", "sin", "cos", "tan", "floor", "ceil")
    },
    **{n: (getattr(jnp, n), getattr(mp, n)) for n in ("asin", "acos", "atan", "sign")},
    **{n: (getattr(jnp, n), getattr(mp, n)) for n in ("asinh", "acosh", "atanh")},
    **{n: (getattr(special, n), moderate(getattr(mp, n))) for n in ("erf", "erfc")},
    "erfinv": (special.erfinv, lambda u: mp.erfinv(u) if abs(u) < 1 else mp.nan),
    "sinc": (jnp.sinc, mp.sincpi),
    "exp2": (jnp.exp2, moderate(lambda u: 2**u)),
    "abs": (abs, abs),
    "neg": (operator.neg, operator.neg),
    "square": (lambda u: u * u,) * 2,
    "cube": (lambda u: u**3,) * 2,
    "inverse square": (lambda u: u**-2,) * 2,
    "power": (lambda u: u**0.3, lambda u: u ** mp.mpf(0.3)),
    "cbrt": (jnp.cbrt, lambda u: mp.sign(u) * mp.cbrt(abs(u))),
    "rsqrt": (jax.lax.rsqrt, lambda u: 1 / mp.sqrt(u)),
    "round": (jnp.round, mp.nint),
    "sigmoid": (jax.nn.sigmoid, moderate(logistic)),
    "softplus": (jax.nn.softplus, moderate(lambda u: mp.log1p(mp.exp(u)))),
    "relu": (jaxact.relu, lambda u: max(u, mp.zero)),
    "elu": (jax.nn.elu, moderate(lambda u: u if u > 0 else mp.expm1(u))),
    "silu": (jaxact.silu, moderate(lambda u: u * logistic(u))),
    # These are rewritten as the graph is built.
    "1 + tanh": (lambda u: 1 + jnp.tanh(u), moderate(lambda u: 2 * logistic(2 * u))),
    "erf + 1": (lambda u: special.erf(u) + 1, moderate(lambda u: mp.erfc(-u))),
    "exp - 1": (lambda u: jnp.exp(u) - 1, moderate(mp.expm1)),
    "log(1 + exp)": (
        lambda u: jnp.log(1 + jnp.exp(u)),
        moderate(lambda u: mp.log1p(mp.exp(u))),
    ),
    "exp / (1 + exp)": (lambda u: jnp.exp(u) / (1 + jnp.exp(u)), moderate(logistic)),
    "sin²": (lambda u: jnp.sin(u) ** 2, lambda u: mp.sin(u) ** 2),
}
BINARY = {
    **{n: (getattr(operator, n),) * 2 for n in ("add", "sub", "mul", "truediv")},
    "max": (jnp.maximum, max),
    "min": (jnp.minimum, min),
    "mod": (operator.mod, lambda a, b: a - b * mp.floor(a / b)),
    "hypot": (jnp.hypot, mp.hypot),
    "copysign": (jnp.copysign, lambda a, b: -abs(a) if b < 0 else abs(a)),
}
COMPARISONS = {n: getattr(operator, n) for n in ("lt", "le", "gt", "ge", "eq", "ne")}

numbers = st.sampled_from([0.0, 1.0, -1.0, 2.0, 0.5, -3.0, 0.1, 1e-3, 7.3])
trees = st.recursive(
    st.one_of(st.just("x"), st.just("x"), numbers),
    lambda inner: st.one_of(
        st.tuples(st.sampled_from(list(UNARY)), inner),
        st.tuples(st.sampled_from(list(BINARY)), inner, inner),
        st.tuples(st.sampled_from(list(COMPARISONS)), inner, inner, inner, inner),
    ),
    max_leaves=7,
).filter(lambda tree: "'x'" in repr(tree))
ends = st.one_of(numbers, st.floats(-6, 6), st.floats(-1e3, 1e3)).filter(
    lambda x: x == 0 or abs(x) > 1e-9
)


def in_jax(tree, x):
    if not isinstance(tree, tuple):
        return x if tree == "x" else jnp.full_like(x, tree)
    name, *args = tree[0], *(in_jax(part, x) for part in tree[1:])
    if name in COMPARISONS:
        return jnp.where(COMPARISONS[name](*args[:2]), *args[2:])
    return (UNARY | BINARY)[name][0](*args)


def in_mpmath(tree, x):
    if not isinstance(tree, tuple):
        return x if tree == "x" else mp.mpf(tree)
    name, *parts = tree
    if name in COMPARISONS:
        holds = COMPARISONS[name](*(in_mpmath(part, x) for part in parts[:2]))
        return in_mpmath(parts[2 if holds else 3], x)
    return real((UNARY | BINARY)[name][1])(*(in_mpmath(part, x) for part in parts))


def value(tree, x):
    try:
        return in_mpmath(tree, mp.mpf(x))
    except ArithmeticError:
        return None


def check_enclosures(tree, low, high):
    """Values, and every secant: that is the claim behind monotonic and Lipschitz."""
    root = formula(lambda x: in_jax(tree, x)).root
    inner = [
        *np.linspace(low, high, 9),
        *(x for x in (0, 1, -1, 0.5, 2, -3) if low < x < high),
    ]
    with mp.workprec(600):
        near = {mp.mpf(x) + k * mp.ldexp(1, -90) for x in inner for k in (-1, 0, 1)}
        samples = [(x, value(tree, x)) for x in sorted(near) if low <= x <= high]
        values = [y for _, y in samples if y is not None]
        for work, sign in itertools.product((1, 2000), (1, -1)):
            top = Search(root * sign).run(((low, high),), work=work).top
            assert all(sign * y <= bound(top) for y in values)
            # A slope says nothing across a gap in the domain, and no proof passes one.
            if (
                not Search(root)
                .run(((low, high),), ceiling=math.inf, work=work)
                .resisted
            ):
                steepest = bound(
                    Search(root * sign, 1).run(((low, high),), work=work).top
                )
                known = [(x, y) for x, y in samples if y is not None]
                for (a, left), (b, right) in itertools.pairwise(known):
                    assert sign * (right - left) / (b - a) <= steepest


def bound(top):
    """An exact ball as an mpf, with room for mpmath's own rounding."""
    if not top.is_finite() or abs(top) > 1e300:
        return mp.inf if top > 0 else mp.mpf(-1e300)
    y = mp.ldexp(*map(int, top.man_exp())) if abs(top) > 1e-300 else mp.mpf(1e-300)
    return y + mp.ldexp(1 + abs(y), -400)


@hypothesis.given(trees, ends, ends)
def test_enclosures_hold_mpmath_s_values_and_secants(tree, a, b):
    check_enclosures(tree, *sorted((a, b)))


@pytest.mark.slow
@hypothesis.settings(max_examples=1500)
@hypothesis.given(trees, ends, ends)
def test_enclosures_hold_on_many_more_formulas(tree, a, b):
    check_enclosures(tree, *sorted((a, b)))


@pytest.mark.parametrize("name", [*UNARY, *BINARY])
def test_each_rule_gives_mpmath_s_value_and_slope(name):
    tree = (name, "x") if name in UNARY else (name, "x", ("sub", 0.1, ("square", "x")))
    root = formula(lambda x: in_jax(tree, x)).root
    x = np.array([-30.2, -2.6, -0.7, 1e-30, 0.4, 1.3, 25.3])
    found = points.evaluate(root, {X: x}, -1100)
    with mp.workprec(600):
        for at, y, slope in zip(x, found.value, found.slopes[0], strict=True):
            if (true := value(tree, at)) is None:
                assert np.isnan(y)
                continue
            rate = mp.diff(lambda v: value(tree, v), at, h=mp.ldexp(1, -250))
            assert (y, slope) == pytest.approx((float(true), float(rate)), 1e-15, 1e-90)
    check_enclosures(tree, -0.7, 2.6)


@pytest.mark.parametrize("sign", [1, -1])
def test_factoring_out_powers_changes_no_value(sign):
    def fn(x):
        return jnp.sqrt(2 + x**4) / (abs(x) + 3) ** 3 - jnp.where(
            x > 5, 0, x**-1 * jnp.sin(x)
        )

    root, at = formula(fn).root, {X: sign * np.array([1.0, 4.5, 1e9, 1e200])}
    plain, other = (points.evaluate(r, at, -1100) for r in (root, factored(root, sign)))
    np.testing.assert_allclose(other.value, plain.value, 1e-15)
    np.testing.assert_allclose(other.slopes, plain.slopes, 1e-15)


TABLE = np.array([0.5, -1.0, 2.0])
PROGRAMS = {
    "polyval": lambda x: jnp.polyval(TABLE, x),
    "powers on a new axis": lambda x: (x[:, None] ** np.arange(1, 4) * TABLE).sum(-1),
    "a product with a table": lambda x: jnp.tanh(x[:, None] - TABLE) @ TABLE,
    "entries of a table": lambda x: jnp.asarray(TABLE)[2] * x + jnp.flip(TABLE)[1],
    "select": lambda x: jnp.select([x < 0, x > 1], [x * x, 3.0], -x),
    "an index from a test": lambda x: jnp.asarray(TABLE)[(x > 0) * 1 + (x > 1) * 1],
    "logic": lambda x: jnp.where(~(x > 1) & ((x < -1) | (x > 0)) ^ (x > 2), x, 0.0),
    "a loop": lambda x: jax.lax.scan(
        lambda y, c: (y * x + c, y), x, TABLE, reverse=True
    )[1][0],
    "a power of x": lambda x: abs(x) ** (x * x + 0.5),
    "ndtr": special.ndtr,  # JAX 0.10 writes it with a rounded √2.
    "clamp": lambda x: jax.lax.clamp(-1.0, x, 0.5) + jnp.nan_to_num(x),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
@pytest.mark.usefixtures("x64", "standard_promotion")
def test_a_program_means_what_jax_computes(name):
    x = np.array([-2.5, -1.0, -0.25, 0.0, 0.75, 1.0, 1.5, 3.0])
    found = points.evaluate(formula(PROGRAMS[name]).root, {X: x}, -1100)
    np.testing.assert_allclose(found.value, PROGRAMS[name](jnp.asarray(x)), 1e-14)


def test_a_kink_has_two_slopes_and_a_tie_in_a_smooth_function_has_one():
    def slopes(fn):
        return (
            points.evaluate(formula(fn).root, {X: np.zeros(1)}, -1100)
            .slopes.ravel()
            .tolist()
        )

    assert slopes(jax.nn.leaky_relu) == [0.01, 1]
    assert slopes(jax.nn.softplus) == [0.5, 0.5]
    assert slopes(lambda x: jnp.cbrt(x**3)) == [1, 1]
