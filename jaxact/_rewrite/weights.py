"""What is known of where an array comes from, and so which of two holds weights."""

import dataclasses
import math
from collections.abc import Hashable, Sequence

from jaxact._jaxpr.flat import Op, Value
from jaxact._rewrite import axes as ax
from jaxact._rewrite.axes import Axes
from jaxact._rewrite.hints import UNKNOWN, WEIGHTS


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where an array comes from. A product is a matrix product or a convolution.

    Attributes:
        arrays: The model's arrays that it is made of, unless it is derived.
        module: The path of the module that holds those.
        given: It depends on an array that is an argument by itself, as data usually is.
        hint: What the names of its arrays take it for.
        derived: A product or a table lookup lies upstream.
        projected: It is a product with weights, at most shifted and scaled.
        pooled: It is a reduction's result, with no product since.
        varies: The scans and mesh axes along which it differs.
        guards: Inside the branches of a `cond` that `vmap` maps, each condition with
            the axes that run along it.
    """

    axes: Axes
    arrays: frozenset[Value] = frozenset()
    module: str = ""
    given: bool = False
    hint: int = UNKNOWN
    derived: bool = False
    projected: bool = False
    pooled: bool = False
    varies: frozenset[Hashable] = frozenset()
    guards: frozenset[tuple[Value, Axes]] = frozenset()

    @property
    def is_data(self) -> bool:
        return self.given or self.derived

    @property
    def is_blank(self) -> bool:
        """Whether it is a constant, a count or noise."""
        return not (self.arrays or self.derived)

    @property
    def is_parameter(self) -> bool:
        return self.hint == WEIGHTS or not (self.is_data or self.is_blank)


def merged(origins: Sequence[Origin], axes: Axes) -> Origin:
    """The origin of something that is made of all of these."""
    derived = any(origin.derived for origin in origins)
    hints = [o.hint for o in origins if any(o.axes) and not o.is_blank]
    arrays = [] if derived else [origin.arrays for origin in origins]
    return Origin(
        axes,
        frozenset().union(*arrays),
        next((origin.module for origin in origins if origin.module), ""),
        any(origin.given for origin in origins),
        max(hints, default=UNKNOWN),
        derived,
        varies=frozenset().union(*(origin.varies for origin in origins)),
        guards=frozenset().union(*(origin.guards for origin in origins)),
    )


def weights_side(
    op: Op, pair: list[Origin], shift: tuple[int, ...]
) -> tuple[int | None, bool]:
    """Which operand of a matrix product holds weights, and whether that is a guess.

    None if neither does, as in attention or on a graph. Structure decides: which of
    them a product made, what is summed over, a bias, and how they got to the model. A
    name only breaks a tie, and then the answer is a guess.
    """
    biased = _biased_side(op, shift)
    if not (pair[0].derived or pair[1].derived):
        return (biased, False) if biased is not None else _first_side(*pair)
    left, right = ((o.hint != WEIGHTS, o.given, o.derived) for o in pair)
    if left == right:
        return None, False
    side = 0 if left < right else 1
    weights, data = pair[side], pair[1 - side]
    if biased == side:
        return side, False
    if not data.derived:  # A product made the weights, if that is what they are.
        return (side, side == 0) if biased is None else (biased, False)
    summed = op.eqn.params["dimension_numbers"][0]
    reads_units = any(ax.is_units(data.axes[n]) for n in summed[1 - side])
    units = [axis for axis in data.axes if axis and ax.is_units(axis)]
    if any(axis.guessed for axis in units):
        # A square matrix may be a graph's. Any other is taken for weights.
        shape = op.inputs[side].shape
        size = math.prod(shape[n] for n in summed[side])
        if shape.count(size) < 2:
            return side, False
        if biased is not None:
            return biased, False
        return (side if reads_units or weights.hint == WEIGHTS else None), True
    if reads_units or not units:
        return side, False
    # It leaves the data's units alone. It mixes examples, as a graph's adjacency matrix
    # does, or it is a layer across them, as in an MLP-Mixer.
    if biased is not None or weights.is_blank:
        return None, False
    return (side if weights.hint == WEIGHTS else None), True


def _biased_side(op: Op, shift: tuple[int, ...]) -> int | None:
    """A bias differs between the units, and not between the examples."""
    (summed, _), (shared, _) = op.eqn.params["dimension_numbers"]
    middle = len(op.inputs[0].shape) - len(summed)
    sides = shift[len(shared) : middle], shift[middle:]
    on_left, on_right = (math.prod(sizes) > 1 for sizes in sides)
    is_bias = on_left != on_right and all(sides) and shift != op.outputs[0].shape
    return int(on_right) if is_bias else None


def _first_side(left: Origin, right: Origin) -> tuple[int, bool]:
    """The same for two arrays that no product made, with no bias."""
    if left.is_blank:
        return 1, False
    named = None if left.hint == right.hint else int(right.hint < left.hint)
    if left.given == right.given:
        return (1 if named is None else named), True
    # Data comes as an argument by itself, and usually stands on the left.
    passed = int(left.given)
    if named is None:
        return passed, passed == 0
    return named, named != passed
