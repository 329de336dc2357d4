"""Find the non-linear functions of one array among a program's elementwise operations.

A block is the least set of operations that has one way in and one way out, such as
`x * sigmoid(x)`. Blocks that feed only each other make a chain. In a chain, the longest
run with the values of a catalogue function is that function, and the non-linear blocks
that are left are formulas. Scaling and shifting at the ends belongs to neither.
"""

import collections
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxact._core.configured import Configured
from jaxact._core.precision import working_dtype
from jaxact._diagnose import operations as ops
from jaxact._diagnose.formula import IDENTITY, Formula, loosely
from jaxact._diagnose.origins import Origins
from jaxact._jaxpr import programs
from jaxact._jaxpr.flat import Flat, Op, Value

_LONGEST_RUN = 8  # in blocks. 1 / (1 + exp(-x)) between two casts has 6.


class Block(NamedTuple):
    x: Value
    ops: list[Op]


class Region(NamedTuple):
    """A formula, the jaxact function that it equals, and its last non-linear block."""

    formula: Formula
    match: Configured | None
    core: Block


class Regions:
    """The regions of one flat program, apart from those in its bodies.

    Attributes:
        users: The operations that read each value. None stands for the program's end.
        combining: The non-linear elementwise operations on several arrays.
    """

    def __init__(self, flat: Flat, origins: Origins) -> None:
        self.origins = origins
        self.users: dict[Value, set[Op | None]] = collections.defaultdict(set)
        self.makers = {value: op for op in flat.ops for value in op.outputs}
        self.combining: list[Op] = []
        self.constants: dict[Value, Any] = {}
        # The nearest value through which all paths to a value pass, and their number.
        self.parents: dict[Value, Value] = {}
        self.depths: dict[Value, int] = collections.defaultdict(int)
        self.places = {op: n for n, op in enumerate(flat.ops)}
        for value in flat.outputs:
            self.users[value].add(None)
        for op in flat.ops:
            for value in op.inputs:
                self.users[value].add(op)
            if ops.is_elementwise(op) or op.kind == "transpose":
                self._link(op)
        self.found = list(self._search(flat.ops))

    def _link(self, op: Op) -> None:
        (y,), mains = op.outputs, self.origins.mains(op)
        if self.origins[y].is_blank or ops.is_declared(op.eqn):
            return
        layouts = {(v.shape, self.origins[v].axes) for v in mains}
        parent = self._common(mains) if len(layouts) == 1 else None
        if parent and (op.kind == "transpose" or mains[0].shape == y.shape):
            self.parents[y], self.depths[y] = parent, self.depths[parent] + 1
        elif op.kind == "select_n":
            # A mask from elsewhere is linear; one from a branch's own values is not.
            if any(self._common([op.inputs[0], v]) for v in op.inputs[1:]):
                self.combining.append(op)
        elif not (self.origins.is_linear(op) or op.kind in ("mul", "div")):
            self.combining.append(op)

    def _common(self, values: Sequence[Value]) -> Value | None:
        """The nearest value that all of these are functions of."""
        front = set(values)
        while len(front) > 1:
            if (deepest := max(front, key=self.depths.__getitem__)) not in self.parents:
                return None
            front = front - {deepest} | {self.parents[deepest]}
        return front.pop()

    def _block(self, y: Value) -> Block:
        x = self.parents[y]
        while not ops.is_float(x) and x in self.parents:
            x = self.parents[x]
        inside, waiting = set(), [y]
        while waiting:
            value = waiting.pop()
            if value is not x and self.makers[value] not in inside:
                inside.add(self.makers[value])
                waiting += self.origins.mains(self.makers[value])
        return Block(x, sorted(inside, key=self.places.__getitem__))

    def _search(self, among: Sequence[Op]) -> Iterator[Region]:
        free = set(among)
        for y in (value for op in reversed(among) for value in op.outputs):
            chain: list[Block] = []
            while y in self.parents and self.makers[y] in free and ops.is_float(y):
                if chain and not self.users[y] <= set(chain[0].ops):
                    break
                chain.insert(0, self._block(y))
                free -= set(chain[0].ops)
                y = chain[0].x
            yield from self._divide([block for block in chain if ops.is_float(block.x)])

    def _divide(self, chain: list[Block]) -> Iterator[Region]:
        unnamed: list[Block] = []
        while chain:
            length, named = self._longest(chain)
            # An exponential is more often a part of a formula than an activation.
            is_part = [r.match and r.match.__name__ for r in named] == ["exponential"]
            if not is_part and (named or self._is_barrier(chain[0])):
                yield from self._whole(unnamed)
                yield from named
                unnamed = []
            else:
                unnamed += chain[:length]
            chain = chain[length:]
        yield from self._whole(unnamed)

    def _longest(self, chain: list[Block]) -> tuple[int, list[Region]]:
        """How many blocks at the start the catalogue explains, and with what."""
        for length in range(min(len(chain), _LONGEST_RUN), 0, -1):
            if self._may_match(run := chain[:length]):
                region = self._region(run)
                if region.match not in (None, IDENTITY):
                    return length, [region]
        # A sum of activations, such as relu(x) + x, is each of them.
        *parts, last = chain[0].ops
        if self._is_choice(last):
            return 1, list(self._search(parts))
        is_frozen = any(op.kind == "stop_gradient" for op in parts)
        if self.origins.is_linear(last) and not is_frozen:
            regions = list(self._search(parts))
            if all(region.match for region in regions):
                return 1, regions
        return 1, []

    def _may_match(self, run: list[Block]) -> bool:
        ends = run[0].ops[-1].kind, run[-1].ops[-1].kind
        is_closed = "transpose" not in ends and not any(map(self._is_barrier, run))
        return is_closed and any(map(self._bends, run))

    def _whole(self, run: list[Block]) -> Iterator[Region]:
        if bent := [n for n, block in enumerate(run) if self._bends(block)]:
            region = self._region(run[bent[0] : bent[-1] + 1])
            if region.match is not IDENTITY:
                yield region

    def _bends(self, block: Block) -> bool:
        return not all(map(self.origins.is_linear, block.ops))

    def _is_barrier(self, block: Block) -> bool:
        """Whether it is linear and no part of an activation, as a bias or a norm is."""
        if self._bends(block):
            return False
        is_frozen = block.ops[-1].kind == "stop_gradient"
        return is_frozen or bool(self._formula([block]).parameters)

    def _region(self, run: list[Block]) -> Region:
        formula = self._formula(run)
        match = formula.identify()
        # A name is found with stand-ins for the parameters, which may hide a branch.
        if match and formula.parameters and any(map(self._has_branches, run)):
            match = None
        return Region(formula, match, [*filter(self._bends, run)][-1])

    def _is_choice(self, op: Op) -> bool:
        """Whether a mask from elsewhere picks among several functions of one array."""
        if op.kind != "select_n" or self._constant(op.inputs[0]) is not None:
            return False
        return self.origins.is_linear(op) and len(set(self.origins.mains(op))) > 1

    def _has_branches(self, block: Block) -> bool:
        """Whether it chooses, or blends activations of different kinds."""
        parts = self._search(block.ops[:-1])
        names = {region.match.__name__ for region in parts if region.match}
        return len(names) > 1 or any(map(self._is_choice, block.ops))

    def _formula(self, run: list[Block]) -> Formula:
        inside = [op for block in run for op in block.ops]
        orders = {run[0].x: tuple(range(len(run[0].x.shape)))}
        for op in inside:
            order = orders[self.origins.mains(op)[0]]
            moves = op.eqn.params.get("permutation", range(len(order)))
            orders[op.outputs[0]] = tuple(order[n] for n in moves)
        operands = {
            v: self._constant(v) for op in inside for v in op.inputs if v not in orders
        }
        constants = {v: number for v, number in operands.items() if number is not None}
        return Formula(run[0].x, inside, constants, orders[inside[-1].outputs[0]])

    def _constant(self, value: Value) -> Any:
        """The one number that fills an array, if the program itself tells it."""
        if value not in self.constants:
            self.constants[value] = self._fold(value)
        return self.constants[value]

    def _fold(self, value: Value) -> Any:
        if value.fixed is not None and not value.shape:
            return np.asarray(value.fixed)
        if not (op := self.makers.get(value)) or not self.origins[value].is_blank:
            return None
        if not (ops.is_elementwise(op) or op.kind == "broadcast_in_dim"):
            return None
        if any(self._constant(v) is None for v in op.inputs):
            return None
        work = working_dtype(value.dtype) if ops.is_float(value) else np.float32
        rule = programs.inlining(functools.partial(loosely, work))
        return np.asarray(rule(op.eqn, [*map(self._constant, op.inputs)])[0])
