"""Follow a program backwards, to learn what becomes of each value."""

import collections
import enum
from collections.abc import Sequence

from jaxact._diagnose import operations as ops
from jaxact._diagnose.origins import Origins
from jaxact._jaxpr import programs
from jaxact._jaxpr.flat import Flat, Op, Value


class Fate(enum.Flag):
    """What happens to a value on some path, up to the next product."""

    NOTHING = 0
    FEEDS = enum.auto()  # It enters a product as data.
    RETURNED = enum.auto()  # The model returns it.
    WHOLE = enum.auto()  # It gets to either one unreduced.
    SUMMED = enum.auto()  # It is summed as it is.
    SCALES = enum.auto()  # It is a parameter of a larger array, or enters a logarithm.


Fates = dict[Value, Fate]


def find_fates(flat: Flat, origins: Origins) -> Fates:
    fates: Fates = collections.defaultdict(lambda: Fate.NOTHING)

    def walk(flat: Flat, outputs: Sequence[Fate]) -> list[Fate]:
        for value, fate in zip(flat.outputs, outputs, strict=True):
            fates[value] |= fate
        for op in reversed(flat.ops):
            for value, fate in zip(op.inputs, before(op), strict=True):
                fates[value] |= fate
        return [fates[value] for value in flat.inputs]

    def before(op: Op) -> list[Fate]:
        after = [fates[value] for value in op.outputs]
        if op.kind == "scan" and op.bodies:
            # A carry goes into the next step too.
            scan, inputs = programs.read_scan(op.eqn), walk(op.bodies[0], after)
            again = inputs[scan.fixed : scan.fixed + scan.carried]
            return walk(op.bodies[0], again + after[scan.carried :])
        if op.kind in ("cond", "shard_map") and op.bodies:
            bodies = zip(*(walk(body, after) for body in op.bodies), strict=True)
            return [Fate.NOTHING] * (op.kind == "cond") + [*map(_any, bodies)]
        for body in op.bodies:
            walk(body, [_any(after)] * len(body.outputs))
        return _before(op, _any(after), origins)

    walk(flat, [Fate.RETURNED | Fate.WHOLE] * len(flat.outputs))
    return fates


def _any(fates: Sequence[Fate]) -> Fate:
    return Fate(sum(flag.value for flag in Fate if any(flag in f for f in fates)))


def _before(op: Op, fate: Fate, origins: Origins) -> list[Fate]:
    """The fates of an operation's inputs, given that of its result."""
    if op.kind in ops.PRODUCTS:
        weights = origins.weights.get(op)
        return [
            Fate.SCALES if v is weights else Fate.FEEDS | Fate.WHOLE for v in op.inputs
        ]
    if op.kind in ops.REDUCTIONS:
        summed = Fate.SUMMED if op.kind == "reduce_sum" else Fate.NOTHING
        return [(fate & ~Fate.WHOLE) | summed]
    if op.kind == ops.MARKER:
        return [fate & ~Fate.SUMMED] + [Fate.NOTHING] * (len(op.inputs) - 1)
    if not (ops.is_elementwise(op) or ops.is_declared(op.eqn)):
        return [fate] * len(op.inputs)
    if not origins.is_linear(op):
        fate &= ~Fate.SUMMED
    if op.kind == "log":
        fate |= Fate.SCALES
    mains = origins.mains(op)
    if ops.is_elementwise(op) and origins.size(mains[0]) < origins.size(op.outputs[0]):
        mains = []
    return [fate if value in mains else Fate.SCALES for value in op.inputs]
