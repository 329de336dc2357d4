"""The one module that knows about backends. It chooses a form at trace time.

Every form gives right results wherever it is compiled. They differ in speed, and in
the tools that can read them.
"""

import contextlib
import enum
import functools
import math
from collections.abc import Callable, Iterator
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxact._jaxpr.loops import in_one_thread
from jaxact._jaxpr.primitives import cast_primitive, selection_primitive
from jaxact._jaxpr.state import checkpoints_survive_jvp, in_pallas_kernel

P = ParamSpec("P")
T = TypeVar("T")


class Form(enum.Enum):
    CPU = "may use bit tricks, barriers and primitives of its own"
    PORTABLE = "uses only what Pallas and ONNX export know"
    KERNEL = "the portable form inside a Pallas kernel, which has no checkpoints"


# Both are parts of jit's cache key. While the first is None, the platform decides.
_chosen = jax.make_user_context(None)
# The narrow dtype of the result, if it has one.
rounding_to = jax.make_user_context(None)


@contextlib.contextmanager
def portable() -> Iterator[None]:
    """Trace activations in the form that a GPU or a TPU gets, on any machine.

    That form uses only plain JAX operations. Choose it to export a model from a CPU,
    or to compile there for an accelerator. A jitted function is traced again for it.

    >>> with jaxact.portable():
    ...     print("bitcast" in str(jax.make_jaxpr(jaxact.sigmoid)(1.0)))
    False
    """
    with _chosen(Form.PORTABLE):
        yield


def current() -> Form:
    """The form for what is being traced."""
    if in_pallas_kernel():
        return Form.KERNEL
    if isinstance(chosen := _chosen.value, Form):
        return chosen
    return Form.CPU if _may_run_on_cpu() else Form.PORTABLE


def _may_run_on_cpu() -> bool:
    device = jax.sharding.get_abstract_mesh().abstract_device
    names_accelerator = device is not None and device.device_kind != "cpu"
    return jax.default_backend() == "cpu" and not names_accelerator


def most_shards() -> int:
    """Over how many devices XLA may yet spread a traced array. No type tells."""
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.empty:
        return jax.device_count()
    # Inside a shard_map, each device has arrays of its own.
    sizes = (n for axis, n in mesh.shape.items() if axis not in mesh.manual_axes)
    return math.prod(sizes)


def rounds_to_16_bits() -> bool:
    """Whether the activation's result has at most 16 bits, so less care will do."""
    return rounding_to.value is not None


def pinned(fn: Callable[P, T]) -> Callable[P, T]:
    """`fn` in the current form, however much later JAX traces it, as it does a rule."""
    form, narrow = current(), rounding_to.value

    @functools.wraps(fn)
    def in_form(*args: P.args, **kwargs: P.kwargs) -> T:
        with _chosen(form), rounding_to(narrow):
            return fn(*args, **kwargs)

    return in_form


def either(*, cpu: Callable[P, T], portable: Callable[P, T]) -> Callable[P, T]:
    """One operation, from its two forms."""

    def operation(*args: P.args, **kwargs: P.kwargs) -> T:
        return (cpu if current() is Form.CPU else portable)(*args, **kwargs)

    return operation


def checkpoint(fn: Callable[P, T]) -> Callable[P, T]:
    """`fn`, recomputed by the backward pass, for use in a derivative rule."""
    # A kernel has no memory traffic to save.
    helps = current() is not Form.KERNEL and checkpoints_survive_jvp()
    return jax.checkpoint(fn, prevent_cse=False) if helps else fn


def one_loop(fn: Callable[..., T], *args: Any) -> T:
    """`fn(*args)`, which gives one array. A CPU runs a short one in a single thread."""
    return in_one_thread(fn, *args) if current() is Form.CPU else fn(*args)


def _cpu_library_takes(x: Array, axes: tuple[int, ...]) -> bool:
    """Whether XLA's CPU library adds up these rows, with an error of one tree sum.

    It does from about 2¹² entries on a device. Down a column the tree is coarser, and
    its rounding stays within the bound only for a short one.
    """
    # A size may be symbolic.
    is_large = isinstance(x.size, int) and x.size >= 2**13 * most_shards()
    if not is_large or x.dtype != np.float32 or len(axes) != 1:
        return False
    return rounds_to_16_bits() or axes[0] == x.ndim - 1 or x.shape[axes[0]] <= 1024


def has_sum_library(x: Array, axes: tuple[int, ...]) -> bool:
    """Whether a plain sum along these rows runs in one pass with its terms."""
    return current() is Form.CPU and _cpu_library_takes(x, axes)


def sums_by_tree(x: Array, axes: tuple[int, ...]) -> bool:
    """Whether a plain sum along these rows is as accurate as a tree of additions.

    An accelerator's is. A CPU adds the terms of a small array one after another, in
    either form.
    """
    in_sequence = _may_run_on_cpu() and not _cpu_library_takes(x, axes)
    return current() is Form.KERNEL or not in_sequence


def as_stored(x: Array) -> Array:
    """`x` itself, read from memory by a backward pass. This serves memory only.

    XLA's GPU compiler would otherwise keep the float32 that a narrow `x` came from.
    """
    needs_barrier = current() is Form.PORTABLE and x.dtype.itemsize < 4
    y: Array = lax.optimization_barrier(x) if needs_barrier else x
    return y


def barrier(x: Array) -> Array:
    """`x` itself, behind an operation that XLA's CPU compiler does not see through.

    It keeps XLA from storing a result that is cheaper to recompute, and from handing
    the arithmetic next to a sum to a library that runs it unfused. It serves speed
    only: no result may depend on it, and XLA's GPU compiler deletes it.
    """
    if current() is not Form.CPU:
        return x
    info = np.finfo(x.dtype)
    return lax.reduce_precision(x, info.nexp, info.nmant)


def floor(x: Array) -> Array:
    """`jnp.floor`. Of the kernels' backends, one lacks that and another `round`."""
    if current() is not Form.KERNEL:
        return jnp.floor(x)
    info = np.finfo(x.dtype)
    cut = x.astype(f"int{info.bits}").astype(x.dtype)  # toward 0
    return jnp.where(jnp.abs(x) < 2.0**info.nmant, jnp.where(cut > x, cut - 1, cut), x)


def spread(tangent: Array, like: Array) -> Array:
    """A parameter's tangent, ready to multiply an array such as `like`.

    Its gradient is a sum of products. With a barrier between the two, the CPU computes
    them in one loop, and does not store each factor for its library.
    """
    if current() is not Form.CPU or tangent.shape == like.shape:
        return tangent
    layout = jax.typeof(like).sharding
    return barrier(jnp.broadcast_to(tangent, like.shape, out_sharding=layout))


_select_or_minus_zero = selection_primitive(-0.0)


def zero_unless(mask: ArrayLike, x: Array, after_scatter: bool = False) -> Array:
    """`jnp.where(mask, x, 0)`.

    The gradient of picking a label is a scatter into zeros. XLA's GPU compiler shares
    those with any other zeros of that shape, and then keeps a second copy. So for a
    cotangent that may come `after_scatter`, the portable form fills in -0.0.
    """
    if current() is Form.KERNEL:  # Mosaic GPU cannot select by a scalar.
        mask = jnp.broadcast_to(mask, jnp.broadcast_shapes(jnp.shape(mask), x.shape))
    if after_scatter and current() is Form.PORTABLE:
        return _select_or_minus_zero(jnp.asarray(mask), x)
    return jnp.where(mask, x, 0)


def _cast_by_bits(x: Array, dtype: np.dtype) -> Array:
    if dtype == np.float32:
        return x.astype(dtype)
    bits = lax.bitcast_convert_type(lax.reduce_precision(x, 8, 7), np.uint32)
    return lax.bitcast_convert_type((bits >> 16).astype(np.uint16), dtype)


_bfloat16_cast = cast_primitive(_cast_by_bits)
_BFLOAT16_PAIR = {np.dtype(jnp.bfloat16), np.dtype(np.float32)}


def cast(x: Array, dtype: DTypeLike) -> Array:
    """`x.astype(dtype)`, for any pair of types.

    On a CPU, a loop that holds XLA's own conversion to bfloat16 gets vectors of half
    the width, which costs a curved activation a third of its speed.
    """
    if {x.dtype, np.dtype(dtype)} == _BFLOAT16_PAIR and current() is Form.CPU:
        return _bfloat16_cast(x, np.dtype(dtype))
    return x.astype(dtype)
