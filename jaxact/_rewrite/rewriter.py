"""Run a program with edits after some of its operations.

Whatever holds no edit is run as it is. A loop, a branch, a checkpoint or a shard_map
that holds one is built again around its edited body, and a plain jit is written out.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxact._core.activation import watcher
from jaxact._jaxpr import calls, programs
from jaxact._jaxpr.flat import Call, Flat, Op, Path, Value, Values
from jaxact._rewrite import operations as ops
from jaxact._rewrite.watch import Watch

# What the edits have noted, by their paths. Each scan and each axis of a mesh around an
# edit adds a leading axis, the outermost first. In a branch not taken a note is zeros.
Notes = dict[Path, Any]
Outcome = tuple[list[Any], Notes]


@dataclasses.dataclass(frozen=True)
class Frame:
    """What an edit can read.

    Attributes:
        steps: The index of the step in each scan around it.
        mask: This step's or this device's part of `example_mask`.
    """

    values: Values
    steps: Mapping[Op, Array]
    mask: Any


@dataclasses.dataclass(frozen=True)
class Edit:
    """What to do at an operation.

    Attributes:
        needs: The values that `run` reads.
        replaces: Whether `run` gives the operation's result. If not, it gives a note.
        fold: Makes one note of two, for the steps of a while loop. Zeros are no note.
    """

    needs: Sequence[Value]
    run: Callable[[Frame], Any]
    replaces: bool = False
    fold: Callable[[Any, Any], Any] | None = None


class Rewriter:
    """Runs `flat` with `edits`.

    Args:
        cuts: How each scan or shard_map divides the mask, by an axis or a spec.
        keeps_rules: False if nothing will differentiate the run. Otherwise the body of
            a custom derivative has to be run a second time for its notes.
    """

    def __init__(
        self,
        flat: Flat,
        edits: Mapping[Op, Edit],
        cuts: Mapping[Op, Any] | None = None,
        keeps_rules: bool = True,
    ) -> None:
        self.flat, self.cuts, self.keeps_rules = flat, cuts or {}, keeps_rules
        self.edits = {op.path: edit for op, edit in edits.items()}
        self.needs = {value for edit in edits.values() for value in edit.needs}
        # A tool around this one still needs the markers.
        keeps_markers = isinstance(watcher.value, Watch)
        self.markers = set[Op]()
        opened = [*self.edits]
        for op, is_reached in _walk(flat):
            if op.kind == ops.MARKER and is_reached and not keeps_markers:
                self.markers.add(op)
            if op in self.markers or not self.needs.isdisjoint(op.outputs):
                opened.append(op.path)
        # The paths of the calls and nests that are not run as they are.
        self.opened = {path[:n] for path in opened for n in range(len(path))}

    def run(self, operands: Sequence[Any], mask: Any = None) -> Outcome:
        return self._body(self.flat, operands, Frame(Values(), {}, mask))

    def _body(self, flat: Flat, operands: Sequence[Any], outer: Frame) -> Outcome:
        values = Values(outer.values | dict(zip(flat.inputs, operands, strict=True)))
        notes: Notes = {}
        plan = self._live(flat.steps, {*flat.outputs, *self.needs})
        self._steps(plan, dataclasses.replace(outer, values=values), notes)
        return [values[value] for value in flat.outputs], notes

    def _live(self, steps: Sequence[Op], live: set[Value]) -> list[tuple[Op, Any]]:
        """The steps that still matter, each with those inside it if it is written out.

        What was replaced must not run, or its overflow would trip `jax.debug_nans`.
        """
        plan: list[tuple[Op, Any]] = []
        for op in reversed(steps):
            edit = self.edits.get(op.path)
            has_work = edit or op.eqn.effects or op.path in self.opened
            if isinstance(op, Call) and op.path in self.opened:
                plan.append((op, self._live(op.steps, live)))
            elif has_work or not live.isdisjoint(op.outputs):
                plan.append((op, None))
                if not (edit and edit.replaces):
                    live.update(op.inputs[:1] if op in self.markers else op.inputs)
        return plan[::-1]

    def _steps(self, plan: list[tuple[Op, Any]], frame: Frame, notes: Notes) -> None:
        values = frame.values
        for op, inside in plan:
            with programs.as_traced(op.eqn):
                if inside is not None:
                    self._steps(inside, frame, notes)
                    continue
                edit = self.edits.get(op.path)
                if edit and edit.replaces:
                    values[op.outputs[0]] = edit.run(frame)
                    continue
                if op in self.markers:
                    values[op.outputs[0]] = values[op.inputs[0]]
                elif op.path in self.opened:
                    nest = _NESTS.get(op.kind, Rewriter._call)
                    outputs, found = nest(
                        self, op, [values[v] for v in op.inputs], frame
                    )
                    values.update(zip(op.outputs, outputs, strict=True))
                    notes.update(found)
                else:
                    values.run(op)
                if edit:  # A tool around this one must not take a note for a layer.
                    with watcher(None), jax.named_scope(ops.DECLARED):
                        notes[op.path] = edit.run(frame)

    def _has_notes(self, op: Op) -> bool:
        inside = (e for at, e in self.edits.items() if at[: len(op.path)] == op.path)
        return not all(edit.replaces for edit in inside)

    def _call(self, op: Op, operands: list[Any], frame: Frame) -> Outcome:
        def body(*operands: Any) -> Outcome:
            return self._body(op.bodies[0], operands, frame)

        if not calls.has_rule(op.eqn):
            outcome: Outcome = calls.like(op.eqn, body)(*operands)
            return outcome
        if not self.keeps_rules:
            return body(*operands)
        if op.eqn.effects:
            raise NotImplementedError(
                f"jaxact cannot read the layers inside the {op.kind}, because it has "
                "side effects. Use jaxact.diagnose, or move them out of it."
            )
        return programs.bind(op.eqn, operands), body(*operands)[1]

    def _scan(self, op: Op, operands: list[Any], frame: Frame) -> Outcome:
        scan, cut = programs.read_scan(op.eqn), self.cuts.get(op)
        fixed, start, scanned = scan.operands(operands)

        def step(state: tuple[Array, list[Any]], row: list[Any]) -> Any:
            index, carry = state
            mask = frame.mask
            if cut is not None:
                mask = lax.dynamic_slice_in_dim(mask, index, 1, cut)
            inner = Frame(frame.values, {**frame.steps, op: index}, mask)
            outputs, notes = self._body(op.bodies[0], [*fixed, *carry, *row], inner)
            carry, stacked = scan.results(outputs)
            return (index - 1 if scan.reverse else index + 1, carry), (stacked, notes)

        first = jnp.int32(scan.length - 1 if scan.reverse else 0)
        unroll = programs.unrolling(op.eqn)
        (_, end), (stacked, notes) = lax.scan(
            step, (first, start), scanned, scan.length, scan.reverse, unroll
        )
        return [*end, *stacked], notes

    def _while(self, op: Op, operands: list[Any], frame: Frame) -> Outcome:
        """The loop carries its test's answer, since the test too may have notes."""
        test, body = op.bodies
        for_test, for_body, start = programs.while_operands(op.eqn, operands)
        (answer,) = test.outputs

        def run(flat: Flat, operands: list[Any], goes_on: Array) -> Outcome:
            values = Values(frame.values | {answer: goes_on})
            return self._body(flat, operands, dataclasses.replace(frame, values=values))

        @jax.jit  # So it is traced once for its two uses.
        def advance(carry: list[Any], goes_on: Array) -> tuple[Any, ...]:
            new, notes = run(body, [*for_body, *carry], goes_on)
            if goes_on.ndim:  # Under vmap, an example that has ended stays as it is.
                new = [_choose(goes_on, *pair) for pair in zip(new, carry, strict=True)]
            (goes_on,), more = run(test, [*for_test, *new], goes_on)
            return new, goes_on, notes | more

        def step(state: tuple[Any, ...]) -> tuple[Any, ...]:
            carry, goes_on, notes = advance(*state[:2])
            folds: dict[Path, Any] = {at: self.edits[at].fold for at in notes}
            return (
                carry,
                goes_on,
                {at: folds[at](state[2][at], notes[at]) for at in notes},
            )

        (goes_on,), notes = run(test, [*for_test, *start], jnp.ones(answer.shape, bool))
        notes = _zeros(advance.eval_shape(start, goes_on)[2]) | notes
        end, _, notes = lax.while_loop(
            lambda state: state[1].any(), step, (start, goes_on, notes)
        )
        return end, notes

    def _cond(self, op: Op, operands: list[Any], frame: Frame) -> Outcome:
        index, *inputs = operands
        numbers = range(len(op.bodies))

        def run(n: int, *inputs: Any) -> Outcome:
            return self._body(op.bodies[n], inputs, frame)

        blank: Notes = {}
        once: Any = run
        if self._has_notes(op):  # Under jit, a branch is traced once for its two uses.
            once = jax.jit(run, static_argnums=0)
            for n in numbers:
                blank |= once.eval_shape(n, *inputs)[1]

        def branch(n: int, *inputs: Any) -> Outcome:
            outputs, notes = once(n, *inputs)
            return outputs, _zeros(blank) | notes

        branches = [functools.partial(branch, n) for n in numbers]
        outcome: Outcome = lax.switch(index, branches, *inputs)
        return outcome

    def _shard_map(self, op: Op, operands: list[Any], frame: Frame) -> Outcome:
        sharding = programs.read_shard_map(op.eqn)
        new = range(len(sharding.names))

        def on_device(operands: list[Any], mask: Array | None) -> Outcome:
            inner = dataclasses.replace(frame, mask=mask)
            outputs, notes = self._body(op.bodies[0], operands, inner)
            return outputs, jax.tree.map(lambda v: jnp.expand_dims(v, new), notes)

        in_specs = [*sharding.in_specs], self.cuts.get(op, jax.P())
        out_specs = [*sharding.out_specs], jax.P(*sharding.names)
        mapped = sharding.wrap(on_device, in_specs, out_specs)
        outputs, notes = mapped(operands, frame.mask)
        return outputs, jax.tree.map(gathered, notes)


_NESTS = {
    "scan": Rewriter._scan,
    "while": Rewriter._while,
    "cond": Rewriter._cond,
    "shard_map": Rewriter._shard_map,
}


def can_rebuild(op: Op) -> bool:
    return op.kind in _NESTS or programs.is_call(op.eqn)


def _walk(flat: Flat, is_reached: bool = True) -> Iterator[tuple[Op, bool]]:
    """Every operation, and whether it can be changed without losing a custom rule."""
    for op in flat.ops:
        yield op, is_reached
        for body in op.bodies:
            is_open = can_rebuild(op)
            yield from _walk(
                body, is_reached and is_open and not calls.has_rule(op.eqn)
            )


def _zeros(types: Notes) -> Notes:
    zeros: Notes = jax.tree.map(jnp.zeros_like, types)
    return zeros


def _choose(condition: Array, new: Array, old: Array) -> Array:
    """By a condition on their first axes."""
    leading = range(condition.ndim)
    return lax.select(lax.broadcast_in_dim(condition, new.shape, leading), new, old)


def gathered(array: Array) -> Array:
    """Whole on each device, if its type says that it is divided. It can be reshaped."""
    sharding = jax.typeof(array).sharding
    if not any(sharding.spec):
        return array
    whole: Array = jax.sharding.reshard(array, sharding.update(spec=jax.P()))
    return whole
