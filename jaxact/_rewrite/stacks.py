"""Sort out the leading axes of a layer's notes, which scans and meshes have added."""

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any

from jaxact._jaxpr import programs
from jaxact._rewrite.axes import Axis
from jaxact._rewrite.layers import Layer, Survey


class Stacking:
    """What becomes of each leading axis.

    A scan over layers stays in front, since each of its steps is a row. A mesh axis
    that divides one of `axes` is joined to it. One along which the devices only repeat
    each other's work is dropped. The rest are batches: steps in time, or devices.

    Args:
        axes: What is known of the last axes of the notes.
    """

    def __init__(self, survey: Survey, layer: Layer, axes: Sequence[Axis | None]):
        names: list[Hashable] = []
        for op in layer.nests:
            if op.kind == "scan":
                names.append(op)
            elif op.kind == "shard_map":
                names += programs.read_shard_map(op.eqn).names
        varies = survey.origins[layer.last.outputs[0]].varies
        mesh = {name: n for n, name in enumerate(names) if isinstance(name, str)}
        self.count = len(names)
        self.idle = [n for name, n in mesh.items() if name not in varies]
        self.layered = [names.index(scan) for scan in layer.stacks]
        # If a reshape has split an axis, the devices divide the first of its parts.
        self.shards = [
            [mesh.pop(name) for name in (axis.along if axis else ()) if name in mesh]
            for axis in axes
        ]
        taken = {*self.layered, *self.idle, *itertools.chain(*self.shards)}
        self.batches = [n for n in range(self.count) if n not in taken]

    def arrange(self, note: Any, joins_batches: bool) -> Any:
        """With the scans over layers first, then the batches, then its own axes."""
        if not self.count:
            return note[None] if joins_batches else note
        kept = (slice(1 if n in self.idle else None) for n in range(self.count))
        note, first = note[tuple(kept)], note.ndim - len(self.shards)
        groups = [
            *([n] for n in self.layered),
            *([self.batches] if joins_batches else ([n] for n in self.batches)),
            *([n] for n in range(self.count, first)),
            *([*devices, n] for n, devices in enumerate(self.shards, first)),
        ]
        order = [*itertools.chain(*groups)]
        order += [n for n in self.idle if n not in order]
        sizes = [math.prod(note.shape[n] for n in group) for group in groups]
        return note.transpose(order).reshape(sizes)
