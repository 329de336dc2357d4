"""Inside a Pallas kernel, whatever lowers with jax.nn lowers with jaxact."""

import jax
import jax.numpy as jnp
import pytest
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

from tests.backends.devices import abstract_mesh
from tests.support.catalogue import (
    DROP_INS,
    ELEMENTWISE,
    VARIANTS,
    each,
    jax_nn,
    named,
    other_settings,
)

pytestmark = [pytest.mark.pallas, pytest.mark.usefixtures("standard_promotion")]
SHAPE = 64, 256
VERSION = tuple(map(int, jax.__version__.split(".")[:2]))


def tpu(kernel, result):
    return pl.pallas_call(kernel, result), "tpu", abstract_mesh("TPU v6 lite", "tpu")


def _copying(kernel):
    """A kernel on a mesh moves its own data to fast memory and back."""

    def scoped(x, y):
        def body(x_copy, y_copy):
            pltpu.sync_copy(x, x_copy)
            kernel(x_copy, y_copy)
            pltpu.sync_copy(y_copy, y)

        pl.run_scoped(body, pltpu.VMEM(SHAPE, x.dtype), pltpu.VMEM(y.shape, y.dtype))

    return scoped


def _cores():
    make = getattr(pltpu, "TensorCoreMesh", None) or pltpu.create_tensorcore_mesh
    return make(axis_name="core", num_cores=1)


def tpu_mesh(kernel, result):
    call = pl.kernel(_copying(kernel), result, mesh=_cores())
    return call, "tpu", abstract_mesh("TPU v6 lite", "tpu")


def tpu_pipeline(kernel, result):
    def pipelined(x, y):
        whole = [pl.BlockSpec(ref.shape, lambda i: (0, 0)) for ref in (x, y)]
        specs = {"in_specs": whole[:1], "out_specs": whole[1:]}
        pltpu.emit_pipeline(kernel, grid=(1,), **specs)(x, y)

    call = pl.kernel(pipelined, result, mesh=_cores())
    return call, "tpu", abstract_mesh("TPU v6 lite", "tpu")


def tpu_core_map(kernel, result):
    if "core_map" not in vars(pl):
        pytest.skip("this JAX has replaced core_map by kernel")

    def call(x):
        def on_cores(refs):
            pl.core_map(_cores())(lambda: _copying(kernel)(*refs))

        return pl.run_state(on_cores)((x, jnp.zeros_like(result)))[1]

    return call, "tpu", abstract_mesh("TPU v6 lite", "tpu")


def triton(kernel, result):
    params = pytest.importorskip("jax.experimental.pallas.triton").CompilerParams()
    call = pl.pallas_call(kernel, result, compiler_params=params)
    return call, "cuda", abstract_mesh("NVIDIA H100", "gpu")


def mosaic_gpu(kernel, result):
    if VERSION < (0, 12):
        pytest.skip("Mosaic GPU has no rule for a custom derivative before JAX 0.12")
    from jax.experimental.pallas import mosaic_gpu as plgpu

    def in_shared_memory(x, y, x_copy, y_copy):
        kernel(x_copy, y_copy)

    buffers = [plgpu.SMEM(SHAPE, result.dtype), plgpu.SMEM(result.shape, result.dtype)]
    call = plgpu.kernel(in_shared_memory, out_type=result, scratch_types=buffers)
    return call, "cuda", abstract_mesh("NVIDIA H100", "gpu")


def lower(target, fn, dtype):
    def kernel(x, y):
        y[...] = fn(x[...])

    x = jax.ShapeDtypeStruct(SHAPE, dtype)
    result = jax.eval_shape(fn, x)  # This fills jit's caches from outside the kernel.
    call, platform, mesh = target(kernel, jax.ShapeDtypeStruct(result.shape, dtype))
    with mesh:
        return jax.jit(call).trace(x).lower(lowering_platforms=(platform,)).as_text()


def value(fn):
    return fn


def gradient(fn):
    def pull_back(x):
        y, vjp = jax.vjp(fn, x)
        return vjp(y)[0]

    return pull_back


def tangent(fn):
    return lambda x: jax.jvp(fn, (x,), (x,))[1]


@each(DROP_INS)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("what", [value, gradient, tangent])
@pytest.mark.parametrize("target", [tpu, triton, mosaic_gpu])
def test_a_drop_in_lowers(target, what, dtype, record):
    try:
        assert "custom_call" in lower(target, what(record), dtype)
    except Exception:
        with pytest.raises(Exception):  # noqa: B017, PT011
            lower(target, what(jax_nn(record)), dtype)
        pytest.skip("jax.nn's does not lower either")


@pytest.mark.parametrize("name", ["tanh", "gelu", "elu", "softmax", "log_softmax"])
@pytest.mark.parametrize("what", [value, gradient, tangent])
@pytest.mark.parametrize("target", [tpu_mesh, tpu_pipeline, tpu_core_map])
@pytest.mark.filterwarnings("ignore:pltpu.emit_pipeline without")  # Only JAX 0.12.
def test_each_way_to_write_a_kernel_lowers(target, what, name):
    assert "custom_call" in lower(target, what(named(name)), jnp.bfloat16)


@each(ELEMENTWISE)
@pytest.mark.parametrize("target", [tpu, triton, mosaic_gpu])
def test_every_elementwise_function_lowers(target, record):
    """With its parameters given, which the drop-ins above leave at their defaults."""

    def fn(x):
        return record(x, **other_settings(record, 0.9))

    assert "custom_call" in lower(target, gradient(fn), jnp.bfloat16)


@pytest.mark.parametrize("name", VARIANTS)
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("what", [value, gradient, tangent])
@pytest.mark.parametrize("target", [tpu, triton, mosaic_gpu])
def test_a_variant_lowers(target, what, dtype, name):
    elementwise_gradient = what is gradient and "snake" in name
    if (
        target is mosaic_gpu
        and not elementwise_gradient
        and (what is not value or "softmax" in name)
    ):
        pytest.skip("Mosaic GPU lowers no softmax, and no derivative in two arrays")
    assert "custom_call" in lower(target, what(VARIANTS[name]), dtype)
