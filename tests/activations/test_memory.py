"""What the backward pass keeps: by the jaxpr, and by the compiler's own count."""

from statistics import geometric_mean

import jax
import jax.numpy as jnp
import pytest

import jaxact
from tests.support import steps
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


@pytest.mark.parametrize("fn", [jaxact.softmax, jaxact.softmin])
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e4m3fn"])
@pytest.mark.parametrize("where", [None, jnp.arange(1000) % 2 == 0])
def test_what_a_softmax_keeps_is_its_output_itself(fn, dtype, where):
    def forward(x):
        y, pull_back = jax.vjp(lambda x: fn(x, where=where), x)
        return y, jax.tree.leaves(pull_back)

    x = jax.ShapeDtypeStruct((4, 1000), dtype)
    y, *residuals = jax.make_jaxpr(forward)(x).jaxpr.outvars
    assert [r for r in residuals if r.aval.size == x.size] == [y]


@pytest.mark.parametrize("causal", [False, True])
def test_attention_needs_no_more_than_with_jax_nn(causal, on_cpu):
    """test_h100.py holds the portable form to the same."""
    step = steps.attention(2, 4, 512, 32, causal=causal)
    a_few_numbers_for_each_row = 3 * (2 * 4 * 512) * 4
    allowed = step.temporary_bytes(jax.nn) + a_few_numbers_for_each_row
    assert step.temporary_bytes(jaxact) <= allowed


def test_the_count_sees_what_others_keep():
    assert kept(jax.nn.gelu, X) > 3
    assert kept(lambda x: jaxact.step(x, surrogate=lambda z: z * jnp.tanh(z)), X) == 1


def saving(record, scanned):
    step = (steps.scanned_mlp if scanned else steps.mlp)("it", 4096, 64, 10)
    theirs, ours = (steps.alone(fn) for fn in (jax_peer(record), record))
    return step.temporary_bytes(theirs) / step.temporary_bytes(ours)


SELF_GATED = [r for r in ELEMENTWISE if r.name in ("gelu", "silu", "mish")]


@pytest.mark.slow
def test_a_scanned_model_needs_half_the_memory():
    assert geometric_mean(saving(r, scanned=True) for r in SELF_GATED) >= 2


@each(SELF_GATED + [r for r in ELEMENTWISE if r.name in ("elu", "softplus")])
@pytest.mark.slow
def test_an_unrolled_model_needs_no_more(record):
    assert saving(record, scanned=False) >= 1
