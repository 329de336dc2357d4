"""The accuracy ceilings hold across each parameter's domain, for its derivative too."""

import functools

import hypothesis
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import strategies as st

from jaxact._probe.run import derivative
from jaxact._probe.ulp import error, measure, negligible, sweep
from tests.support import drawn, oracle
from tests.support.catalogue import ELEMENTWISE, resolved, wide

pytestmark = pytest.mark.usefixtures("x64")
CASES = [(r, name) for r in ELEMENTWISE for name in drawn.own_parameters(r)]
each_parameter = pytest.mark.parametrize(
    ("record", "name"), CASES, ids=[f"{r.name}-{name}" for r, name in CASES]
)
X = sweep("float32", 2**12)


@functools.cache
def compiled(record, name):
    """The value, the slope and the parameter's derivative; in float64, their rates."""

    @jax.jit
    def run(x, p):
        def value(x):
            return record(x, **{name: p})

        def by_parameter(x):
            return jax.grad(lambda p: record(x, **{name: p}).sum())(jnp.full_like(x, p))

        found = [value, derivative(value), by_parameter]
        rates = map(derivative, found) if x.dtype == np.float64 else []
        return [f(x) for f in (*found, *rates)]

    return run


def values(record, name):
    """Anywhere in the domain that float32 holds, the ends and 0 included."""
    info = np.finfo(np.float32)
    exponents = st.floats(-4, 4) | st.floats(-125, 127)
    ends = st.sampled_from([0.0, float(info.tiny), float(info.max)])
    sizes = exponents.map(lambda k: float(np.float32(2**k))) | ends

    def is_valid(p):
        try:
            return bool(record.definition.accept({name: p}))
        except ValueError:
            return False

    return (sizes | sizes.map(lambda p: -p)).filter(is_valid)


@each_parameter
@hypothesis.given(data=st.data())
@pytest.mark.slow
def test_float32_against_float64(record, name, data):
    p = data.draw(values(record, name))
    with np.errstate(all="ignore"):  # The curve bends near p, 1 / p or √p.
        x = np.outer([1, p, 1 / np.float64(p), abs(p) ** 0.5], X).astype("f4").ravel()
    x = np.where(np.isfinite(x) & (abs(x) > negligible("f4")), x, np.float32(1))
    x = np.resize(np.append(resolved(record, x, {name: p}), np.float32(0)), x.size)
    actual = compiled(record, name)(x, np.float32(p))
    true = compiled(record, name)(wide(x), np.float64(p))
    for k, (what, bound) in enumerate({"value": 5, "slope": 6, name: 6}.items()):
        found = measure(x, np.asarray(actual[k]), true[k], true[k + 3])
        assert found.max() <= bound, f"{what} at {x[found.argmax()]!r}"


@each_parameter
@hypothesis.settings(max_examples=6)
@hypothesis.given(data=st.data())
@pytest.mark.slow
def test_float64_against_mpmath(record, name, data):
    p = data.draw(values(record, name).filter(lambda p: 1e-3 < abs(p) < 1e3))
    x = np.array([-37.1, -6.3, -1.1, -0.31, -1e-4, 1e-7, 0.043, 0.77, 2.9, 41.3])
    results = compiled(record, name)(np.resize(x, 4 * X.size), np.float64(p))
    value, _, by_parameter, slope, _, mixed = (np.asarray(y)[: x.size] for y in results)
    true = np.array([oracle.in_parameter(record, v, name, p) for v in x]).T
    for actual, want, rate, bound in (
        (value, true[0], slope, 5),
        (by_parameter, true[1], mixed, 6),
    ):
        nearest, rest = oracle.split(want)
        found = error(actual, nearest, change=rate * np.spacing(x), residual=rest)
        assert found.max() <= bound, f"at {x[found.argmax()]!r}"
