"""What the backward pass keeps: by the jaxpr, and by the compiler's own count."""

from statistics import geometric_mean

import jax
import jax.numpy as jnp
import pytest

import jaxact
from tests.support import models
from tests.support.catalogue import ELEMENTWISE, GATED, each, other_settings
from tests.support.models import kept
from tests.tools.benchmarks.peers import jax_peer

X = jax.ShapeDtypeStruct((7, 10), "bfloat16")


@each(ELEMENTWISE + GATED)
def test_the_backward_pass_keeps_no_more_than_the_inputs(record):
    inputs = [X] * len(record.definition.inputs)
    params = other_settings(record, 0.9)
    assert kept(lambda x, p: record(*x, **p), inputs, params) <= len(inputs)


@pytest.mark.parametrize("fn", [jaxact.softmax, jaxact.log_softmax])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_softmax_keeps_one_array_and_any_mask_it_was_given(fn, dtype):
    x = jax.ShapeDtypeStruct((4, 1000), dtype)
    assert kept(fn, x) <= 1.01  # The rest is a few numbers for each row.
    mask = jnp.ones(x.shape, bool)
    assert kept(lambda x: fn(x, where=mask), x) <= 1.01 + 1 / x.dtype.itemsize


def test_the_count_sees_what_others_keep():
    assert kept(jax.nn.gelu, X) > 3
    assert kept(lambda x: jaxact.step(x, surrogate=lambda z: z * jnp.tanh(z)), X) == 1


def saving(record, scanned):
    def size(act):
        step, args = models.mlp_step(act, scanned)
        return models.temporary_bytes(step.lower(*args).compile())

    return size(jax_peer(record)) / size(record)


SELF_GATED = [r for r in ELEMENTWISE if r.name in ("gelu", "silu", "mish")]


@pytest.mark.slow
def test_a_scanned_model_needs_half_the_memory():
    assert geometric_mean(saving(r, scanned=True) for r in SELF_GATED) >= 2


@each(SELF_GATED + [r for r in ELEMENTWISE if r.name in ("elu", "softplus")])
@pytest.mark.slow
def test_an_unrolled_model_needs_no_more(record):
    assert saving(record, scanned=False) >= 1
