"""The registry, cut into the groups that tests loop over."""

import functools

import jax
import numpy as np
import pytest

import jaxact
from jaxact._activations import RECORDS

ELEMENTWISE = [r for r in RECORDS if r.kind == "elementwise"]
EVERYWHERE = [r for r in ELEMENTWISE if np.isinf(r.claims.domain).all()]
GATED = [r for r in RECORDS if r.kind == "gated"]
SIMPLEX = [r for r in RECORDS if r.kind == "simplex"]
ROWWISE = [r for r in RECORDS if "where" in r.definition.arguments]
DROP_INS = [r for r in RECORDS if hasattr(jax.nn, r.name)]
PARAMETERIZED = [r for r in RECORDS if r.definition.parameters]


# Settings that take a path of their own, as functions of one array.
VARIANTS = {
    "clipped swiglu": lambda x: jaxact.swiglu(x, -x, beta=1.702, limit=3.0, offset=1.0),
    "sigmoid_glu": lambda x: jaxact.sigmoid_glu(x, x),
    "snake with alpha": lambda x: jaxact.snake(x, 0.75),
    "snake with beta": lambda x: jaxact.snake(x, 0.75, 2.0),
    "softmax with a sink": lambda x: jaxact.softmax(x, sink=0.5),
}
each_variant = pytest.mark.parametrize("fn", VARIANTS.values(), ids=VARIANTS)


def named(label):
    return next(r for r in RECORDS if r.label == label)


def each(records):
    return pytest.mark.parametrize("record", records, ids=lambda record: record.label)


def jax_nn(record):
    """The function of `jax.nn` that one of DROP_INS replaces."""
    return functools.partial(getattr(jax.nn, record.name), **record.keywords)


def unary(record, **params):
    """Any activation as a function of one array: it fills each input, with one key."""
    key = [jax.random.key(0)] if record.kind == "random" else []
    return lambda x: record(*key, *[x] * len(record.definition.inputs), **params)


def inside(record, x):
    """The entries of `x` that lie strictly between the ends of the domain."""
    low, high = record.claims.domain
    return x[(low < wide(x)) & (wide(x) < high)]


def resolved(record, x, params):
    """The entries of `x` at which the rate of change in x tells how large a unit is.

    For snake, the curvature counts too once the angle is large, and so does the
    rounding of a beta whose ripple cancels x. test_snake.py measures there.
    """
    if record.name != "snake" or not params:
        return x
    x = x[wide(x) * params.get("beta", 0) >= 0]
    return x[abs(wide(x)) < 2**8 / max(abs(params.get("alpha", 1)), 1e-300)]


def other_settings(record, factor):
    """Valid numeric parameters away from the defaults, exact in float32."""
    settings = record.settings()
    return {
        name: float(np.float32(factor * (settings[name] or 0.5)))
        for name in record.definition.parameters
    }


def normal(*shape, dtype="float32", scale=2):
    return (scale * np.random.default_rng(0).standard_normal(shape)).astype(dtype)


def wide(x):
    return np.asarray(x).astype(np.float64)
