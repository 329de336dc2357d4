"""Each exact rule against JAX's primitive itself, wherever the two could part."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import special

from jaxact._exact import rules
from jaxact._exact.lowering import as_nodes, lower_equation
from jaxact._exact.nodes import X, above, variable
from jaxact._jaxpr import programs
from jaxact._probe.run import settings
from tests.support.formulas import allows, possible

INF, NAN = np.inf, np.nan
FEW = -INF, -2.0, -0.0, 0.0, 1.0, INF, NAN
MANY = *FEW, -3.0, -2.5, -1.0, -0.5, 0.375, 0.5, 1.5, 2.0
# An operand is a variable, and these stand for the floats that no real number is.
CODES = {"nan": 100.0, "inf": 200.0, "-inf": -200.0}
BINARY = "add", "sub", "mul", "div", "max", "min", "rem", "pow"
COMPARISONS = "gt", "lt", "ge", "le", "eq", "ne"
ARITY = {
    **dict.fromkeys((*BINARY, *COMPARISONS, "add_any", "hypot", "copysign"), 2),
    **dict.fromkeys(("clamp", "fma", "fmuladd", "polynomial"), 3),
}
# Where `lax` has no function of the rule's name and operands, or it has a parameter.
CALLS = {
    "add_any": [lambda a, b: jax.vjp(lambda x: (x, x), a)[1]((a, b))[0]],
    "integer_pow": [functools.partial(lax.integer_pow, y=y) for y in range(-3, 4)],
    "round": [
        functools.partial(lax.round, rounding_method=m) for m in lax.RoundingMethod
    ],
    "polynomial": [lambda x, *terms: lax.polynomial(x, terms)],
    "ndtr": [special.ndtr],
    **{name: [getattr(jnp, name)] for name in ("hypot", "sinc", "signbit", "copysign")},
}
NEW_IN_JAX = "fma", "fmuladd", "log2", "one_minus_square", "polynomial"
# These may have two results, where a zero's sign decides or a NaN's.
SIGNED = "div", "pow", "integer_pow", "rsqrt", "signbit", "copysign"
INEXACT = "sinc", "ndtr"  # Each has a zero or a tie that no ball shows to be exact.


def decoded(v):
    return above(v, 150, INF, above(v, 50, NAN, above(-150, v, -INF, v)))


def encoded(values):
    return [CODES.get(repr(v), v) for v in values]


def read(jaxpr, nodes):
    operands = [*jaxpr.consts, *(np.array(n, object) for n in nodes)]
    return as_nodes(programs.evaluate(jaxpr, operands, lower_equation)[0]).item()


@pytest.mark.parametrize("name", [*rules.PRIMITIVES, *rules.JAX_FUNCTIONS])
@settings()
def test_a_rule_means_what_its_primitive_means(name):
    if name in NEW_IN_JAX and not hasattr(lax, name):
        pytest.skip("This JAX has no such primitive.")
    arity = ARITY.get(name, 1)
    grid = list(itertools.product(FEW if arity == 3 else MANY, repeat=arity))
    columns = list(zip(*grid, strict=True))
    names = [X, variable("b"), variable("c")][:arity]
    at = dict(zip(names, map(encoded, columns), strict=True))
    for fn in CALLS.get(name) or [getattr(lax, name)]:
        results = np.asarray(fn(*map(jnp.array, columns)), float).tolist()
        jaxpr = programs.trace(fn, *np.zeros(arity))
        found = possible(read(jaxpr, [*map(decoded, names)]), at)
        # A rule may take another way where its last operand is a constant.
        for last in MANY if arity < 3 else ():
            root = read(jaxpr, [*map(decoded, names[:-1]), as_nodes(last).item()])
            rows = [i for i, row in enumerate(grid) if repr(row[-1]) == repr(last)]
            chosen = {v: [column[i] for i in rows] for v, column in at.items()}
            for i, choices in zip(rows, possible(root, chosen), strict=True):
                assert choices is None or allows(choices, results[i]), grid[i]
        for operands, choices, y in zip(grid, found, results, strict=True):
            has_a_sign = name in SIGNED and not np.all(np.abs(operands) > 0)
            if choices is None:
                assert has_a_sign or name in INEXACT, operands
                continue
            assert allows(choices, y), operands
            assert len(choices) == 1 or has_a_sign, operands
