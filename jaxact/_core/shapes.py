"""How inputs, parameters, masks and axes must fit each other."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxact._core.roles import Axis


def align(function: str, name: str, value: Array, shape: tuple[int, ...]) -> Array:
    """Align `value` to the trailing axes of `shape`. A scalar stays as it is."""
    padded = (1,) * (len(shape) - value.ndim) + value.shape
    if len(padded) > len(shape) or any(
        size != 1 and size != full for size, full in zip(padded, shape, strict=True)
    ):
        raise ValueError(
            f"{function}: `{name}` has shape {value.shape}, which does not broadcast "
            f"to the input's shape {shape}. It aligns to the trailing axes: add axes "
            "of length 1 after it to reach an earlier one."
        )
    return lax.broadcast_to_rank(value, len(shape)) if value.ndim else value


def resolve_axes(function: str, axis: Axis, shape: tuple[int, ...]) -> tuple[int, ...]:
    """`axis` as distinct non-negative axes of `shape`. A scalar is a row of one."""
    rank = len(shape)
    if axis is None or (rank == 0 and axis in (0, -1)):
        return tuple(range(rank))
    given = axis if isinstance(axis, Sequence) else (axis,)
    axes = {int(a) % rank for a in given if -rank <= a < rank}
    if len(axes) != len(given):
        raise ValueError(
            f"{function}: axis={axis} does not fit an input of shape {shape}. Name "
            f"each axis once, from {-rank} to {rank - 1}, or pass None for all."
        )
    return tuple(sorted(axes))


def broadcast(function: str, arrays: list[Array]) -> list[Array]:
    """Check that the inputs of a gated unit fit each other, and give them one rank."""
    shapes = [x.shape for x in arrays]
    try:
        rank = len(jnp.broadcast_shapes(*shapes))
    except ValueError:
        raise ValueError(
            f"{function}: inputs of shapes {shapes[0]} and {shapes[1]} do not "
            "broadcast together. Project both to the same width."
        ) from None
    return [lax.broadcast_to_rank(x, rank) for x in arrays]


def check_per_row(
    function: str, name: str, value: ArrayLike, axes: tuple[int, ...]
) -> None:
    """Raise unless an aligned parameter has one value for each row."""
    shape = np.shape(value)  # jax2onnx makes an array of jnp.shape.
    if shape and any(shape[axis] != 1 for axis in axes):
        raise ValueError(
            f"{function}: `{name}` must be the same all along a row, but its shape "
            f"aligns as {shape}. Give it length 1 on axes {axes}."
        )
