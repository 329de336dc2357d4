"""Two functions are the same only if their slopes are too."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxact
from jaxact._probe.catalogue import PROBES, has_same_slope, match


def with_backward(value, rule):
    fn = jax.custom_vjp(lambda x: value(x))
    fn.defvjp(lambda x: (value(x), x), lambda x, g: (rule(x, g).astype(x.dtype),))
    return fn


def spike(surrogate, threshold=0.0):
    return with_backward(
        lambda x: jnp.where(x > threshold, 1, 0 * x),
        lambda x, g: g * surrogate(x - threshold),
    )


def relu(rule):
    return with_backward(jax.nn.relu, rule)


def broken_surrogate(x):
    return jnp.exp(-x) / (1 + jnp.exp(-x)) ** 2


SAME = {
    "relu": lambda x: jnp.maximum(x, 0),  # Its slope at the kink is 0.5.
    "step": spike(jnp.zeros_like),
    "mish": lambda x: x * jnp.tanh(jnp.log(1 + jnp.exp(x))),  # NaN far out
}
OTHER = {
    "a surrogate": spike(broken_surrogate),
    "a faint one": spike(lambda x: 1e-9 / (1 + x * x)),
    "a narrow one": spike(lambda x: jnp.where(abs(x) < 1e-3, 1, 0 * x), 0.5),
    "one that is NaN": spike(lambda x: x * jnp.nan),
    "a leak": relu(lambda x, g: jnp.where(x > 0, g, 1e-5 * g)),
    "guided": relu(lambda x, g: jnp.where((x > 0) & (g > 0), g, 0)),
    "clipped": relu(lambda x, g: jnp.where(x > 0, jnp.clip(g, -10, 10), 0)),
    "a stopped gate": lambda x: x * jax.lax.stop_gradient(jax.nn.sigmoid(x)),
}


@pytest.mark.parametrize("name", SAME | OTHER)
def test_equal_values_are_not_enough(name):
    fn = (SAME | OTHER)[name]
    found = match(np.asarray(jax.jit(fn)(PROBES), float), [0.5], 1e-4)
    assert has_same_slope(fn, found, 1e-4) == (name in SAME)


def test_a_spike_is_not_told_to_give_up_its_surrogate():
    report = jaxact.audit(
        spike(broken_surrogate), dtypes="float16", domain=(-20, -19), surrogate=True
    )
    assert report.faults
    assert not any("jaxact.step" in fault.cure for fault in report.faults)
