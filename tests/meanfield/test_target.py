"""Which callables are accepted, where the analysis may run, and what is cached."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxact
from jaxact import meanfield
from jaxact._probe.curve import resolve
from jaxact.meanfield import _gaussian


def relu_times(factor):
    return lambda x: factor * jnp.maximum(x, 0)


@pytest.mark.parametrize(
    "fn",
    [
        "softmax",
        "glu",
        "swiglu",
        jnp.cumsum,
        jnp.sum,
        lambda x: x / x.size,
        lambda x: x * jnp.ones(3),
        lambda x: x + 0j,
        lambda x: (x, x),
        np.tanh,
    ],
)
def test_what_is_not_elementwise_is_refused_every_time(fn):
    for call in resolve, meanfield.gain:
        with pytest.raises(ValueError, match="not elementwise"):
            call(fn)


def test_names_and_non_callables():
    assert resolve("LeakyReLU") == jaxact.get("leaky_relu")
    with pytest.raises(ValueError, match="gelu"):
        meanfield.gain("gleu")
    with pytest.raises(TypeError, match="name or a callable"):
        meanfield.gain(np.ones(3))


def test_works_while_tracing_and_leaves_the_settings_alone():
    gains = []

    @jax.jit
    @jax.grad
    def traced(x):
        gains.append(meanfield.gain(relu_times(3.0)))
        return x * jnp.ones(())

    with jax.checking_leaks(), jax.debug_nans(True):
        assert traced(1.0).dtype == jnp.float32
    assert gains == [pytest.approx(math.sqrt(2) / 3, rel=1e-13)]
    assert not jax.config.jax_enable_x64
    with jax.enable_x64(True), jax.disable_jit():
        assert meanfield.gain(relu_times(5.0)) == pytest.approx(2**0.5 / 5, rel=1e-13)
        assert jax.config.jax_enable_x64


def test_works_under_a_mesh_and_outlives_it():
    fn = relu_times(np.float32(7))
    with jax.set_mesh(
        jax.make_mesh((2,), ("data",), (jax.sharding.AxisType.Explicit,))
    ):
        assert meanfield.gain(fn) == pytest.approx(math.sqrt(2) / 7, rel=1e-13)
    assert meanfield.moments(fn, 0, 2).mean == pytest.approx(7 / math.sqrt(math.pi))


def test_a_traced_parameter_is_refused():
    with pytest.raises(ValueError, match="closes over a traced value"):
        jax.jit(lambda a: meanfield.gain(relu_times(a)))(2.0)


def test_equal_callables_integrate_and_compile_once(monkeypatch):
    calls = []
    for owner, name in (_gaussian, "_first_nodes"), (jax.stages.Lowered, "compile"):
        original = getattr(owner, name)
        monkeypatch.setattr(
            owner, name, lambda *args, f=original: calls.append(f) or f(*args)
        )
    meanfield.initializer(relu_times(11.0))
    first = list(calls)
    for _ in range(3):
        meanfield.initializer(relu_times(11.0))
    assert len(set(first)) == 2
    assert calls == first


@dataclasses.dataclass
class Scaled:
    """Mutable, and so not hashable."""

    table: jax.Array

    def __call__(self, x):
        return x * jax.jit(lambda i: self.table[i])(jnp.where(x > 0, 3000, 0))


def test_changed_state_is_never_served_stale():
    fn = Scaled(jnp.arange(4000.0))
    before = meanfield.gain(fn)
    fn.table = fn.table.at[3000].set(1500)
    assert meanfield.gain(fn) == pytest.approx(2 * before)


def test_state_outside_the_program_is_never_served_stale():
    ref, state = jax.new_ref(1.0), [1.0]

    def through_host(x):
        return jax.pure_callback(
            lambda x: np.float32(state[0]) * x, x.astype("float32"), x.astype("float32")
        )

    for value in 1.0, 2.0:
        ref[...] = state[0] = value
        assert meanfield.gain(lambda x: x * ref[...]) == pytest.approx(1 / value)
        assert meanfield.gain(through_host) == pytest.approx(1 / value)
