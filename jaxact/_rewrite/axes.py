"""What each axis of an array counts, and how operations move the axes about."""

import dataclasses
import enum
import itertools
import math
from collections.abc import Hashable, Sequence

from jaxact._jaxpr.flat import Op, Value
from jaxact._rewrite.operations import REDUCTIONS

# The operations that reorder an axis, each with the parameter that names it.
_SORTS = {"sort": "dimension", "top_k": "axis", "approx_top_k": "reduction_dimension"}


class Counts(enum.IntEnum):
    """Where two axes meet, the later kind prevails."""

    EXAMPLES = 0
    PIXELS = 1  # The positions of a convolution, which are not independent examples.
    UNITS = 2


@dataclasses.dataclass(eq=False)
class Axis:
    """One axis. Every array that it passes into shares this object.

    Attributes:
        module: For units, the path of the module that holds their weights.
        along: The scans and mesh axes along which it stands for other entries.
        mask_axis: The axis of `example_mask` that runs along it.
        age: When it became an axis of units.
        guessed: It counts units only if a guess at a product's weights was right.
        is_shuffled: It has been sorted, so an index is another unit in each example.
        groups: For the rows of a `ragged_dot`, how many of them each expert has.
        read_as: The units that it counts for the first weights to read it.
        parts: The sizes and axes that a reshape merged into it, for another to undo.
    """

    counts: Counts = Counts.EXAMPLES
    module: str = ""
    along: tuple[Hashable, ...] = ()
    mask_axis: int | None = None
    age: int = 0
    guessed: bool = False
    is_shuffled: bool = False
    groups: Value | None = None
    read_as: "Axis | None" = None
    parts: tuple[tuple[int, "Axis | None"], ...] = ()


# None is an axis along which the array is only a broadcast.
Axes = tuple[Axis | None, ...]


def fresh(shape: Sequence[int]) -> Axes:
    return tuple(Axis() for _ in shape)


def is_units(axis: Axis | None) -> bool:
    return axis is not None and axis.counts is Counts.UNITS


def without_units(axis: Axis | None) -> Axis | None:
    return Axis(mask_axis=axis.mask_axis) if axis and is_units(axis) else axis


def doubted(axis: Axis | None) -> Axis | None:
    if axis is None or not is_units(axis):
        return axis
    return dataclasses.replace(axis, guessed=True, read_as=None)


def prevailing(axes: Sequence[Axis | None]) -> Axis | None:
    return max(
        filter(None, axes),
        key=lambda axis: (axis.counts, axis.age, axis.mask_axis is not None),
        default=None,
    )


def aligned(
    shape: tuple[int, ...], operands: Sequence[tuple[Sequence[int], Axes]]
) -> Axes:
    """The axes of an elementwise result, from each operand's shape and axes."""
    fitting = [pair for pair in operands if len(pair[0]) == len(shape)]
    return tuple(
        prevailing([axes[n] for sizes, axes in fitting if sizes[n] == size])
        for n, size in enumerate(shape)
    )


def moved(op: Op, operands: Sequence[Axes], shape: tuple[int, ...]) -> Axes:
    """The axes of a result of an operation that is no product, nor elementwise."""
    params, old = op.eqn.params, operands[0] if operands else ()
    if op.kind == "transpose":
        return tuple(old[n] for n in params["permutation"])
    if op.kind == "broadcast_in_dim":
        pairs = zip(
            params["broadcast_dimensions"], op.inputs[0].shape, old, strict=True
        )
        kept = {n: axis for n, size, axis in pairs if size == shape[n]}
        return tuple(map(kept.get, range(len(shape))))
    if op.kind in REDUCTIONS or op.kind == "squeeze":
        gone = params["dimensions" if op.kind == "squeeze" else "axes"]
        return tuple(axis for n, axis in enumerate(old) if n not in gone)
    if op.kind in _SORTS:
        along = params[_SORTS[op.kind]] % len(old)
        # Sorted examples are still examples, but no mask fits them any more.
        new = Axis(Counts.UNITS, is_shuffled=True) if is_units(old[along]) else Axis()
        return (*old[:along], new, *old[along + 1 :])
    if op.kind == "stack":
        stacked = [prevailing(axes) for axes in zip(*operands, strict=True)]
        return (*stacked[: params["axis"]], Axis(), *stacked[params["axis"] :])
    if op.kind == "reshape" and all(shape):
        return _reshaped(old, op.inputs[0].shape, shape)
    if op.kind == "gather":
        numbers = params["dimension_numbers"]
        gone = numbers.collapsed_slice_dims + numbers.operand_batching_dims
        sliced = (axis for n, axis in enumerate(old) if n not in gone)
        picked = iter(operands[1])
        return tuple(
            next(sliced if n in numbers.offset_dims else picked) or Axis()
            for n in range(len(shape))
        )
    # Slicing, padding, pooling, joining and most others leave each axis in its place.
    fitting = [axes for axes in operands if len(axes) == len(shape)]
    return tuple(
        prevailing([axes[n] for axes in fitting]) or Axis() for n in range(len(shape))
    )


def atoms(axis: Axis | None, size: int) -> tuple[tuple[int, Axis | None], ...]:
    """The sizes and axes that reshaping has merged into one, or else that one."""
    if axis and axis.parts and math.prod(n for n, _ in axis.parts) == size:
        return axis.parts
    return ((size, axis),)


def _reshaped(axes: Axes, old: Sequence[int], new: Sequence[int]) -> Axes:
    """Each new axis takes after the old ones whose entries it runs over."""

    def spans(shape: Sequence[int]) -> list[tuple[int, int]]:
        ends = (math.prod(shape[:n]) for n in range(len(shape) + 1))
        return list(itertools.pairwise(ends))

    before = [*itertools.chain(*map(atoms, axes, old))]
    places = spans([size for size, _ in before])

    def inherit(low: int, high: int) -> Axis | None:
        parts = tuple(
            (min(end, high) // max(start, low), axis)
            for (start, end), (_, axis) in zip(places, before, strict=True)
            if max(start, low) < min(end, high) or (start, end) == (low, high)
        )
        sources = [axis for _, axis in parts]
        if (axis := prevailing(sources)) is None or len(set(sources)) == 1:
            return axis
        has_examples = any(a and a.counts is Counts.EXAMPLES for a in sources)
        counts = Counts.EXAMPLES if has_examples and not is_units(axis) else axis.counts
        return dataclasses.replace(axis, counts=counts, mask_axis=None, parts=parts)

    return tuple(inherit(*span) for span in spans(new))
