"""Fit `example_mask` to the examples of a layer."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

Shape = tuple[int, ...]


class Fit(NamedTuple):
    """The transposition and the reshape after which a mask broadcasts to a layer."""

    order: tuple[int, ...]
    shape: Shape

    def apply(self, mask: Array) -> Array:
        return mask.transpose(self.order).reshape(self.shape)


def as_mask(function: str, mask: Any) -> Array | None:
    if mask is None:
        return None
    is_array = isinstance(mask, np.ndarray | jax.Array)
    if (
        not is_array
        or not mask.ndim
        or not jnp.isdtype(mask.dtype, ("bool", "integral"))
    ):
        raise TypeError(
            f"{function}: `example_mask` must be an array of booleans, or of ones and "
            "zeros as integers, with one entry for each example or token."
        )
    return jnp.astype(mask, bool)


def fit(
    mask: Shape, shape: Shape, units: Sequence[int], known: Sequence[int | None] = ()
) -> Fit | None:
    """How a mask of this shape fits a layer; None if it does not.

    `known` gives, for each of the layer's axes, the mask's axis that runs along it.
    Where that does not tell, the mask stands for the first axes of examples, in order.
    """
    needed = [k for k, size in enumerate(mask) if size > 1]
    examples = [n for n, size in enumerate(shape) if size > 1 and n not in units]
    runs = {known[n]: n for n in examples} if known else {}
    if all(k in runs and shape[runs[k]] == mask[k] for k in needed):
        order = sorted(range(len(mask)), key=lambda k: runs.get(k, -1))
        covered = [runs[k] for k in needed]
    elif [shape[n] for n in examples[: len(needed)]] == [mask[k] for k in needed]:
        order, covered = [*range(len(mask))], examples[: len(needed)]
    elif [shape[n] for n in examples[:1]] == [math.prod(mask)]:
        order, covered = [*range(len(mask))], examples[:1]
    else:
        return None
    return Fit(
        tuple(order), tuple(s if n in covered else 1 for n, s in enumerate(shape))
    )
