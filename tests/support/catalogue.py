"""The registry, cut into the groups that tests loop over."""

import functools

import jax
import numpy as np
import pytest

from jaxact._activations import RECORDS

ELEMENTWISE = [r for r in RECORDS if r.kind == "elementwise"]
GATED = [r for r in RECORDS if r.kind == "gated"]
SIMPLEX = [r for r in RECORDS if r.kind == "simplex"]
ROWWISE = [r for r in RECORDS if "where" in r.definition.arguments]
DROP_INS = [r for r in RECORDS if hasattr(jax.nn, r.name)]
PARAMETERIZED = [r for r in RECORDS if r.definition.parameters]


def each(records):
    return pytest.mark.parametrize("record", records, ids=lambda record: record.label)


def jax_nn(record):
    """The function of `jax.nn` that one of DROP_INS replaces."""
    return functools.partial(getattr(jax.nn, record.name), **record.keywords)


def unary(record, **params):
    """Any activation as a function of one array: it fills each input, with one key."""
    key = [jax.random.key(0)] if record.kind == "random" else []
    return lambda x: record(*key, *[x] * len(record.definition.inputs), **params)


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
