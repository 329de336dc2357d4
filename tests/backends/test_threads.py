"""On a CPU, a short loop of ours runs in one thread, and is as accurate as any."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxact
from jaxact._jaxpr.loops import SHORT
from jaxact._probe.run import in_batches, value_and_slope
from jaxact._probe.ulp import sweep
from tests.support import steps
from tests.support.catalogue import ELEMENTWISE, each, normal
from tests.support.measure import against_float64, assert_within
from tests.tools import exhaustive

SMALL_CALL = re.compile(r" call\(.*xla_cpu_small_call")

pytestmark = pytest.mark.usefixtures("on_cpu")


def small_calls(fn, *args):
    text = jax.jit(fn).lower(*args).compile().as_text()
    return len(SMALL_CALL.findall(text))


@pytest.mark.parametrize("name", ["tanh", "gelu", "silu"])
def test_a_small_step_has_no_loop_that_is_split(name):
    """This also fails on a release of JAX that `loops` has not been tried on."""
    step = steps.mlp(name, 64, 64, 2)
    text = step.on(jaxact).lower(*step.shapes("float32")).compile().as_text()
    entry = text[text.index("\nENTRY") :]
    assert len(SMALL_CALL.findall(entry)) == 4  # Each layer's value and slope.
    assert not re.search(r'outer_dimension_partitions":\["', entry)


def test_the_size_that_counts_is_the_one_after_vmap():
    mapped = jax.vmap(jaxact.gelu)
    assert small_calls(mapped, jnp.ones((64, 64))) == 1
    assert small_calls(mapped, jnp.ones((1024, 64))) == 0
    assert small_calls(mapped, jnp.ones((2, 64))) == 0


def test_a_formula_that_needs_a_library_is_left_alone():
    @jaxact.activation
    def spread(x):
        return jaxact.tanh(x) - x.sum(-1, keepdims=True)

    x = normal(64, 128)
    assert small_calls(spread, x) == 0
    np.testing.assert_allclose(spread(x), np.tanh(x) - x.sum(-1)[:, None], 1e-4, 1e-4)


def test_a_short_loop_is_sharded_without_a_collective():
    x, slope = normal(64, 128), jax.jit(jax.grad(lambda x: jaxact.tanh(x).sum()))
    mesh = jax.make_mesh((2, 2), ("a", "b"), (jax.sharding.AxisType.Auto,) * 2)
    sharded = jax.device_put(x, jax.NamedSharding(mesh, jax.P("a", "b")))
    assert not re.search("all-|collective-", slope.lower(sharded).compile().as_text())
    np.testing.assert_allclose(slope(sharded), np.cosh(x) ** -2.0, 1e-5)


@each([r for r in ELEMENTWISE if r.claims.bounds[0] > 1])
@pytest.mark.slow
def test_a_short_loop_keeps_the_bounds(record, x64):
    """Another part of XLA compiles it, which may fuse other operations."""
    audit = exhaustive.load("cpu")[record.label]["found"]
    hardest = [w["x"] for w in exhaustive.worst(record, audit) if w["error"]]
    x = np.append(sweep("float32", around=record.claims.seams), np.float32(hardest))
    compiled = jax.jit(lambda x: value_and_slope(record, x))
    actual = in_batches(compiled, SHORT[-1], x)
    assert_within(record.claims.bounds, x, against_float64(record, x, actual=actual))
