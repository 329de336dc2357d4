"""What XLA's GPU compiler makes of each activation, for an H100 that is not there."""

import contextlib
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxact
from jaxact._probe.run import value_and_slope
from jaxact._probe.ulp import sweep
from tests.backends import h100
from tests.support import models, steps
from tests.support.catalogue import (
    ELEMENTWISE,
    GATED,
    VARIANTS,
    each,
    normal,
    other_settings,
    resolved,
    unary,
    wide,
)
from tests.support.measure import CEILINGS, against_float64, assert_within

pytestmark = [pytest.mark.h100, pytest.mark.usefixtures("standard_promotion")]
# A program that was traced for a CPU may be compiled for a GPU too.
FORMS = {"portable": jaxact.portable, "cpu": contextlib.nullcontext}
Array = jax.ShapeDtypeStruct


def on_h100(fn, x, form="portable"):
    with FORMS[form]():
        return h100.evaluate(h100.compile(functools.partial(value_and_slope, fn), x), x)


@each(ELEMENTWISE)
@pytest.mark.parametrize(
    ("form", "dtype"),
    [
        ("cpu", "float32"),
        *(("portable", d) for d in ("float32", "bfloat16", "float16")),
    ],
)
def test_value_and_slope_meet_the_contract(record, form, dtype):
    claims = record.claims
    x = sweep(dtype, 2**16, claims.seams)
    special = np.array([*claims.domain, *claims.seams, np.nan], dtype)
    results = on_h100(record, np.concatenate([x, special]), form)
    (y, y_special), (slope, slope_special) = (np.split(v, [len(x)]) for v in results)
    with jax.enable_x64(True):
        found = against_float64(record, x, actual=[y, slope])
    assert_within(CEILINGS if dtype == "float32" else (0.6, 1), x, found)
    limits = np.array(claims.limits, dtype)
    slopes = np.array([*claims.slopes, *claims.seams.values()], dtype)
    np.testing.assert_array_equal(wide(y_special[:2]), wide(limits))
    np.testing.assert_array_equal(wide(slope_special[:-1]), wide(slopes))
    assert np.isnan(wide(y_special[-1]))


@each([r for r in ELEMENTWISE if r.definition.parameters])
def test_with_other_parameters(record):
    params = other_settings(record, 1.7)
    x = resolved(record, sweep("float32", 2**16), params)
    results = on_h100(functools.partial(record, **params), x)
    with jax.enable_x64(True):
        assert_within(CEILINGS, x, against_float64(record, x, params, results))


@pytest.mark.parametrize("name", [n for n in VARIANTS if "softmax" not in n])
@pytest.mark.parametrize("form", FORMS)
def test_a_variant_is_one_kernel_and_agrees_with_float64(name, form):
    x, fn = normal(4096, scale=4), VARIANTS[name]
    with FORMS[form]():
        assert h100.kernels(h100.compile(fn, x)) == 1
    with jax.enable_x64(True):
        true = value_and_slope(fn, wide(x))
    for actual, expected in zip(on_h100(fn, x, form), true, strict=True):
        np.testing.assert_allclose(actual, expected, 2e-6, 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_sink_stores_only_a_few_numbers_for_each_row(dtype):
    arrays = Array((16_384, 1024), dtype), Array((16_384, 1), dtype)
    with h100.as_default():
        compiled = h100.compile(lambda x, sink: jaxact.softmax(x, sink=sink), *arrays)
    assert models.temporary_bytes(compiled) <= 8 * 16_384 * 4


@pytest.mark.parametrize("form", FORMS)
def test_squareplus_without_smoothing(form):
    x = np.array([-1, 0, 1e-25, 2], np.float32)
    y, slope = on_h100(jaxact.get("squareplus", b=0.0), x, form)
    assert (y.tolist(), slope.tolist()) == (x.clip(0).tolist(), [0, 0, 1, 1])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(
    ("fn", "shapes"),
    [
        (models.dense_relu, [(4096, 1024), (1024, 1024), (1024,)]),
        (models.conv_relu, [(32, 56, 56, 64), (3, 3, 64, 64), (64,)]),
        (lambda lib, x: lib.softmax(x), [(32, 1000)]),
        (lambda lib, x: lib.softmax(x), [(16_384, 1024)]),
        (
            lambda lib, x: lib.softmax(x, where=jnp.tri(512, dtype=bool)),
            [(64, 512, 512)],
        ),
        (lambda lib, x: lib.gelu(x), [(4096, 1024)]),
    ],
)
def test_no_more_kernels(fn, shapes, dtype):
    ours, theirs = h100.compile_both(fn, *(Array(shape, dtype) for shape in shapes))
    assert h100.kernels(ours) <= h100.kernels(theirs)


def costs(step, lib, dtype):
    compiled = h100.compile_step(step, lib, dtype)
    return models.temporary_bytes(compiled), h100.bytes_moved(compiled)


@pytest.mark.parametrize("name", ["gelu", "silu"])
def test_a_scanned_mlp_needs_less_memory(name):
    step = steps.scanned_mlp(name, 4096, 1024, 4)
    (ours, _), (theirs, _) = (costs(step, lib, "float32") for lib in (jaxact, jax.nn))
    assert ours < 0.6 * theirs


@pytest.mark.parametrize("name", ["gelu", "silu"])
def test_an_unrolled_mlp_needs_no_more(name):
    step = steps.mlp(name, 4096, 1024, 4)
    ours, theirs = (costs(step, lib, "float32") for lib in (jaxact, jax.nn))
    assert np.less_equal(ours, theirs).all()


ONE_LAYER = steps.mlp("it", 4096, 3072, 1, inputs=768)


@functools.cache
def silu_s_costs():
    return costs(ONE_LAYER, steps.alone(jax.nn.silu), "bfloat16")


@each([r for r in ELEMENTWISE + GATED if r.name != "glu"])
def test_nothing_that_a_value_shares_with_its_slope_is_stored(record):
    ours = costs(ONE_LAYER, steps.alone(unary(record)), "bfloat16")
    assert np.less_equal(ours, silu_s_costs()).all()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("causal", [False, True])
def test_attention_holds_no_more_and_moves_little_more(causal, dtype):
    step = steps.attention(4, 10, 640, 64, causal=causal)
    (held, moved), (their_held, their_moved) = (
        costs(step, lib, dtype) for lib in (jaxact, jax.nn)
    )
    one_number_for_each_row = 3 * (4 * 10 * 640) * 4
    assert held <= their_held + one_number_for_each_row
    assert moved <= 1.2 * their_moved


def test_the_count_of_bytes_is_right_for_a_known_program():
    compiled = h100.compile(jnp.multiply, *[Array((1000, 3), "bfloat16")] * 2)
    assert h100.bytes_moved(compiled) == 3 * 3000 * 2


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_language_models_head_keeps_no_more_logits(dtype):
    shapes = (8192, 768), (768, 50_304)
    ours, theirs = h100.compile_both(
        models.head_step, *(Array(shape, dtype) for shape in shapes)
    )
    # The partial sums of each row take a few MiB more, of some 3,000.
    extra = models.temporary_bytes(ours) - models.temporary_bytes(theirs)
    assert extra <= 3 * 8192 * 128 * 4
