"""Find the non-linear functions of one array among a program's elementwise operations.

A block is the least set of operations that has one way in and one way out, such as
`x * sigmoid(x)`. Blocks that feed only each other make a chain. In a chain, the longest
run with the values of a catalogue function is that function, and the non-linear blocks
that are left are formulas. Scaling and shifting at the ends belongs to neither.
"""

import collections
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxact._core.precision import working_dtype
from jaxact._jaxpr.elementwise import CASTS, COPIES
from jaxact._jaxpr.flat import Flat, Op, Value
from jaxact._jaxpr.state import untraced
from jaxact._probe.run import needs_x64, settings
from jaxact._rewrite import operations as ops
from jaxact._rewrite.axes import is_units
from jaxact._rewrite.formula import Formula, loosely
from jaxact._rewrite.matching import IDENTITY, Match, identify
from jaxact._rewrite.origins import Origins
from jaxact._rewrite.slopes import Rules

_LONGEST_RUN = 8  # in blocks. 1 / (1 + exp(-x)) between two casts has 6.


class Block(NamedTuple):
    x: Value
    ops: list[Op]


class Region(NamedTuple):
    """A formula, the jaxact function that it equals, and its last non-linear block."""

    formula: Formula
    match: Match | None
    core: Block


class Regions:
    """The regions of one flat program, apart from those in its bodies.

    Attributes:
        users: The operations that read each value. None stands for the program's end.
        combining: The non-linear elementwise operations on several arrays.
    """

    def __init__(self, flat: Flat, origins: Origins, rules: Rules) -> None:
        self.origins, self.rules = origins, rules
        self.users: dict[Value, set[Op | None]] = collections.defaultdict(set)
        self.makers = {value: op for op in flat.ops for value in op.outputs}
        self.combining: list[Op] = []
        self.constants: dict[Value, Any] = {}
        # These two go by the first and the last value of a run.
        self.formulas: dict[tuple[Value, Value], Formula] = {}
        self.matches: dict[tuple[Value, Value], Match | None] = {}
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
            elif op.kind in ops.CHOOSING and not any(map(ops.is_float, op.inputs)):
                self._link_conditions(op)
        self.found = list(self._search(flat.ops))

    def _link(self, op: Op) -> None:
        (y,), mains = op.outputs, self.origins.mains(op)
        if self.origins[y].is_blank or ops.is_declared(op.eqn):
            return
        layouts = {(v.shape, self.origins[v].axes) for v in mains}
        parent = self._common(mains) if len(layouts) == 1 else None
        is_stacked = (
            parent
            and ops.is_float(y)
            and (len(self._float_before(parent).shape) < len(y.shape))
        )
        if (
            parent
            and not is_stacked
            and (op.kind == "transpose" or mains[0].shape == y.shape)
        ):
            self.parents[y], self.depths[y] = parent, self.depths[parent] + 1
        elif op.kind == "select_n":
            # A mask from elsewhere is linear; one from a branch's own values is not.
            if any(self._common([op.inputs[0], v]) for v in op.inputs[1:]):
                self.combining.append(op)
        elif not (self.origins.is_linear(op) or op.kind in ("mul", "div")):
            self.combining.append(op)

    def _link_conditions(self, op: Op) -> None:
        """Conditions on one array are functions of it, while they keep its axes."""
        conditions = [v for v in op.inputs if not self.origins[v].is_blank]
        if not conditions or (parent := self._common(conditions)) is None:
            return
        x, (y,) = self._float_before(parent), op.outputs
        before, after = (
            set(zip(v.shape, self.origins[v].axes, strict=True)) for v in (x, y)
        )
        is_along_x = op.kind == "cumsum" and (
            self.origins[y].axes[op.eqn.params["axis"]] in self.origins[x].axes
        )
        if ops.is_float(x) and before <= after and not is_along_x:
            self.parents[y], self.depths[y] = parent, self.depths[parent] + 1

    def _float_before(self, x: Value) -> Value:
        while not ops.is_float(x) and x in self.parents:
            x = self.parents[x]
        return x

    def _variables(self, op: Op) -> list[Value]:
        """The operands of a linked operation that depend on its block's input."""
        if op.kind in ops.CHOOSING:
            return [v for v in op.inputs if not self.origins[v].is_blank]
        return self.origins.mains(op)

    def _common(self, values: Sequence[Value]) -> Value | None:
        """The nearest value that all of these are functions of."""
        front = set(values)
        while len(front) > 1:
            if (deepest := max(front, key=self.depths.__getitem__)) not in self.parents:
                return None
            front = front - {deepest} | {self.parents[deepest]}
        return front.pop()

    def _block(self, y: Value) -> Block:
        x = self._float_before(self.parents[y])
        inside, waiting = set(), [y]
        while waiting:
            value = waiting.pop()
            if value is not x and self.makers[value] not in inside:
                inside.add(self.makers[value])
                waiting += self._variables(self.makers[value])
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
                if self.sums_squares(chain[0].ops, along_units=True):
                    break  # A loss does not make a squared_relu of the last relu.
            yield from self._divide([block for block in chain if ops.is_float(block.x)])

    def sums_squares(self, run: Sequence[Op], along_units: bool = False) -> bool:
        """Whether it is a square or a magnitude that is only summed, as in a norm."""
        (op, *others), y = run, run[-1].outputs[0]
        is_product = op.kind == "mul" and op.inputs[0] is op.inputs[1]
        is_power = op.kind == "integer_pow" and op.eqn.params["y"] == 2
        if others or not (is_product or is_power or op.kind in ("square", "abs")):
            return False
        sums = list(self.after_linear(y))
        if not sums or not all(u and u.kind == "reduce_sum" for u in sums):
            return False
        results = (self.origins[u.outputs[0]] for u in sums if u)
        return not along_units or not any(any(map(is_units, o.axes)) for o in results)

    def after_linear(self, value: Value) -> Iterator[Op | None]:
        """The users of a value, past those that only scale, mask or reshape it."""
        waiting, seen = [value], set[Op | None]()
        while waiting:
            value = waiting.pop()
            for user in self.users[value] - seen:
                seen.add(user)
                if user and (user.kind in ops.VIEWS or self._scales(user, value)):
                    waiting += user.outputs
                else:
                    yield user

    def _scales(self, op: Op, value: Value) -> bool:
        is_product = op.kind == "mul" and op.inputs.count(value) == 1
        is_quotient = op.kind == "div" and op.inputs[1] is not value
        return is_product or is_quotient or op.kind in {"select_n", *COPIES, *CASTS}

    def _divide(self, chain: list[Block]) -> Iterator[Region]:
        unnamed: list[Block] = []
        while chain:
            length, named = self._longest(chain)
            # An exponential is more often a part of a formula than an activation.
            is_part = [r.match and r.match.name for r in named] == ["exponential"]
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
            run = chain[:length]
            if (name := self._name(run)) is None:
                continue
            # A block that the name does not need stays, as a cast or a small floor.
            if name == self._name(run[1:]):
                return 1, []
            if name != self._name(run[:-1]):
                return length, [self._region(run)]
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

    def _name(self, run: list[Block]) -> str | None:
        if not run or "transpose" in (run[0].ops[-1].kind, run[-1].ops[-1].kind):
            return None
        if any(map(self._is_barrier, run)) or not any(map(self._bends, run)):
            return None
        match = self._region(run).match
        return None if match is None or match is IDENTITY else match.name

    def _whole(self, run: list[Block]) -> Iterator[Region]:
        if bent := [n for n, block in enumerate(run) if self._bends(block)]:
            region = self._region(run[bent[0] : bent[-1] + 1])
            if region.match is not IDENTITY:
                yield region

    def _bends(self, block: Block) -> bool:
        return not all(map(self.origins.is_linear, block.ops))

    def _is_barrier(self, block: Block) -> bool:
        """Whether it is no part of an activation, as a bias or a reversed gradient."""
        formula = self._formula([block])
        if self._bends(block):
            return formula.sets_its_slope and identify(formula) is IDENTITY
        return formula.sets_its_slope or bool(formula.parameters)

    def _region(self, run: list[Block]) -> Region:
        formula = self._formula(run)
        if (span := (formula.x, formula.y)) not in self.matches:
            match = identify(formula)
            # A name is found with stand-ins for parameters, which may hide a branch.
            if match and formula.parameters and any(map(self._has_branches, run)):
                match = None
            self.matches[span] = match
        return Region(formula, self.matches[span], [*filter(self._bends, run)][-1])

    def _is_choice(self, op: Op) -> bool:
        """Whether a mask from elsewhere picks among several functions of one array."""
        if op.kind != "select_n" or self._constant(op.inputs[0]) is not None:
            return False
        return self.origins.is_linear(op) and len(set(self.origins.mains(op))) > 1

    def _has_branches(self, block: Block) -> bool:
        """Whether it chooses, or blends activations of different kinds."""
        parts = self._search(block.ops[:-1])
        names = {region.match.name for region in parts if region.match}
        return len(names) > 1 or any(map(self._is_choice, block.ops))

    def _formula(self, run: list[Block]) -> Formula:
        x, inside = run[0].x, [op for block in run for op in block.ops]
        if (span := (x, inside[-1].outputs[0])) in self.formulas:
            return self.formulas[span]
        orders = {x: tuple(range(len(x.shape)))}
        for op in inside:
            # A stack of conditions has one more axis, and gets the order of its input.
            order = orders[max(self._variables(op), key=ops.is_float)]
            if len(moves := op.eqn.params.get("permutation", ())) == len(order) > 0:
                order = tuple(order[n] for n in moves)
            orders[op.outputs[0]] = order
        numbers = {
            v: self._constant(v) for op in inside for v in op.inputs if v not in orders
        }
        self.formulas[span] = Formula(
            x,
            inside,
            constants={
                v: number for v, number in numbers.items() if number is not None
            },
            parameters=[v for v, number in numbers.items() if number is None],
            order=orders[span[1]],
            rules={op: self.rules[op.path] for op in inside if op.path in self.rules},
        )
        return self.formulas[span]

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
        numbers = [*map(self._constant, op.inputs)]
        with settings(needs_x64(work)), untraced():
            return np.asarray(loosely(work, op.eqn, numbers)[0])
