"""Small models with a hole for the activation, and a comparison of two functions."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType

from tests.diagnose.reference import normal

X, W = normal(8, 6), normal(3, 6, 6, seed=1, scale=0.5)


def plain(f):
    return lambda w, x: f(x @ w[0]) @ w[1]


def compiled(f):
    return jax.jit(lambda w, x: jax.jit(plain(f))(w, x) + 1)


def over_layers(f):
    def model(w, x):
        return lax.scan(lambda h, w: (f(h @ w), h.sum()), x, w, reverse=True)

    return model


def over_time(f):
    def model(w, x):
        return lax.scan(lambda h, x: (f(h @ w[0] + x @ w[1]),) * 2, 0 * x[0], x)[1]

    return model


def branching(f):
    return lambda w, x: lax.cond(x[0, 0] > 0, plain(f), lambda w, x: x, w, x)


def checkpointed(f):
    return jax.checkpoint(plain(f), policy=jax.checkpoint_policies.dots_saveable)


def mapped(f):
    return jax.vmap(lambda w, x: f(w[0] @ x + 0) @ w[1], (None, 0))


def looping(f):
    """Under vmap, its examples end at different steps."""

    def model(w, x):
        def step(state):
            return state[0] + 1, f(state[1] @ w[0])

        return lax.while_loop(lambda s: s[0] < 2 + x.ravel()[0], step, (0.0, x))[1]

    return model


def sharded(f):
    """Devices divide the examples and the units."""

    def model(w, x):
        def part(up, down, x):
            return lax.psum(f(x @ up) @ down, "units")

        return jax.shard_map(
            part,
            mesh=jax.make_mesh((4, 2), ("data", "units"), (AxisType.Auto,) * 2),
            in_specs=(jax.P(None, "units"), jax.P("units"), jax.P("data")),
            out_specs=jax.P("data"),
        )(w[0], w[1], x)

    return model


def total(result):
    return sum((v**2).mean() for v in jax.tree.leaves(result))


def assert_close(actual, expected):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for a, b in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert jnp.result_type(a) == jnp.result_type(b)
        np.testing.assert_allclose(a, b, rtol=2e-5, atol=2e-5)


def assert_same_function(actual, expected, *args):
    """In values, and in the gradients with respect to every argument."""

    def both(f):
        y, pull_back = jax.vjp(f, *(args or (W, X)))
        return y, pull_back(jax.tree.map(jnp.cos, y))

    assert_close(*(jax.jit(both, static_argnums=0)(f) for f in (actual, expected)))
