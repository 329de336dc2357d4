"""A jaxpr as one list of operations, so that a reader need not mind its calls."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from jaxact._jaxpr import programs
from jaxact._jaxpr.programs import Equation, Jaxpr

# The number of an equation, of a body in it, of an equation in that, and so on.
Path = tuple[int, ...]


@dataclasses.dataclass(eq=False)
class Value:
    """An array in a program. `fixed` is its content, if the program holds that."""

    shape: tuple[int, ...]
    dtype: Any
    fixed: Any = None


@dataclasses.dataclass(eq=False)
class Op:
    eqn: Equation
    kind: str
    inputs: list[Value]
    outputs: list[Value]
    bodies: list["Flat"]
    path: Path


@dataclasses.dataclass(eq=False)
class Call(Op):
    """A call whose operations stand in its caller's list, and use the same values."""

    steps: list[Op]


@dataclasses.dataclass(eq=False)
class Flat:
    """`steps` is the program as it was written, with the calls that `ops` lacks."""

    inputs: list[Value]
    ops: list[Op]
    outputs: list[Value]
    steps: list[Op] = dataclasses.field(default_factory=list)


class Values(dict[Value, Any]):
    """The content of each value so far."""

    def __missing__(self, value: Value) -> Any:
        return value.fixed

    def run(self, op: Op, rule: programs.Rule = programs.bind) -> None:
        outputs = rule(op.eqn, [self[value] for value in op.inputs])
        # An operation may leave out its last results, if nothing reads them.
        self.update(zip(op.outputs, outputs[: len(op.outputs)], strict=True))


def flatten(
    jaxpr: Jaxpr,
    is_whole: Callable[[Equation], bool],
    is_inlined: Callable[[Equation], bool] = programs.is_call,
    equations: Callable[[Jaxpr], Iterable[Equation]] = lambda jaxpr: jaxpr.eqns,
) -> Flat:
    """Replace each call that `is_inlined` by its body.

    The inputs begin with the jaxpr's constants. Any other equation stays, and has flat
    bodies unless it `is_whole`. `equations` reads each jaxpr.
    """

    def walk(
        jaxpr: Jaxpr, inputs: list[Value], ops: list[Op], at: Path
    ) -> tuple[list[Value], list[Op]]:
        jaxpr, steps = programs.opened(jaxpr), list[Op]()
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], inputs, strict=True))

        def read(atoms: Sequence[Any]) -> list[Value]:
            return [
                _value(a.aval, a.val) if programs.is_literal(a) else known[a]
                for a in atoms
            ]

        for n, eqn in enumerate(equations(jaxpr)):
            kind, operands, path = programs.kind(eqn), read(eqn.invars), (*at, n)
            bodies = [] if is_whole(eqn) else programs.bodies(eqn)
            if bodies and is_inlined(eqn):
                given = _constants(bodies[0]) + operands
                outputs, inside = walk(bodies[0], given, ops, (*path, 0))
                steps.append(Call(eqn, kind, operands, outputs, [], path, inside))
            else:
                outputs = [_value(v.aval) for v in eqn.outvars]
                passed = operands if programs.is_call(eqn) else None
                flats = [
                    start(body, _constants(body), (*path, i), passed)
                    for i, body in enumerate(bodies)
                ]
                steps.append(Op(eqn, kind, operands, outputs, flats, path))
                ops.append(steps[-1])
            known.update(zip(eqn.outvars, outputs, strict=True))
        return read(jaxpr.outvars), steps

    def start(
        jaxpr: Jaxpr, constants: list[Value], at: Path, passed: list[Value] | None
    ) -> Flat:
        """A call's body knows the fixed numbers that are `passed` to it."""
        types = programs.operand_types(jaxpr)[len(constants) :]
        contents = [v.fixed for v in passed] if passed else [None] * len(types)
        flat = Flat([*map(_value, types, contents)], [], [])
        flat.outputs, flat.steps = walk(jaxpr, constants + flat.inputs, flat.ops, at)
        return flat

    return start(jaxpr, [], (), None)


def needed(ops: Sequence[Op], results: Sequence[Value]) -> list[Op]:
    """The operations that these results depend on."""
    live, found = set(results), []
    for op in reversed(ops):
        if not live.isdisjoint(op.outputs):
            live.update(op.inputs)
            found.append(op)
    return found[::-1]


def _value(like: Any, fixed: Any = None) -> Value:
    return Value(getattr(like, "shape", ()), getattr(like, "dtype", None), fixed)


def _constants(jaxpr: Jaxpr) -> list[Value]:
    pairs = zip(programs.operand_types(jaxpr), programs.constants(jaxpr), strict=False)
    return [_value(like, fixed) for like, fixed in pairs]


def follow(jaxpr: Jaxpr, path: Path) -> Iterator[Equation]:
    """The equation at a path, after those that enclose it."""
    yield (eqn := programs.opened(jaxpr).eqns[path[0]])
    if path[1:]:
        yield from follow(programs.bodies(eqn)[path[1]], path[2:])
