"""A jaxpr as one list of operations, so that a reader need not mind its calls."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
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
class Flat:
    inputs: list[Value]
    ops: list[Op]
    outputs: list[Value]


class Values(dict[Value, Any]):
    """The content of each value so far."""

    def __missing__(self, value: Value) -> Any:
        return value.fixed

    def run(self, op: Op, rule: programs.Rule = programs.bind) -> None:
        outputs = rule(op.eqn, [self[value] for value in op.inputs])
        self.update(zip(op.outputs, outputs, strict=True))


def flatten(jaxpr: Jaxpr, is_whole: Callable[[Equation], bool]) -> Flat:
    """Replace each call by its body, unless `is_whole`.

    The inputs begin with the jaxpr's constants. Loops and branches stay, and have flat
    bodies.
    """

    def walk(jaxpr: Jaxpr, inputs: list[Value], ops: list[Op], at: Path) -> list[Value]:
        jaxpr = programs.opened(jaxpr)
        known = dict(zip([*jaxpr.constvars, *jaxpr.invars], inputs, strict=True))

        def read(atoms: Sequence[Any]) -> list[Value]:
            return [
                _value(a.aval, a.val) if programs.is_literal(a) else known[a]
                for a in atoms
            ]

        for n, eqn in enumerate(jaxpr.eqns):
            kind, operands = programs.kind(eqn), read(eqn.invars)
            bodies = [] if is_whole(eqn) else programs.bodies(eqn)
            if kind in programs.CALLS and bodies:
                operands = _constants(bodies[0]) + operands
                outputs = walk(bodies[0], operands, ops, (*at, n, 0))
            else:
                outputs = [_value(v.aval) for v in eqn.outvars]
                flats = [
                    start(body, _constants(body), (*at, n, i))
                    for i, body in enumerate(bodies)
                ]
                ops.append(Op(eqn, kind, operands, outputs, flats, (*at, n)))
            known.update(zip(eqn.outvars, outputs, strict=True))
        return read(jaxpr.outvars)

    def start(jaxpr: Jaxpr, constants: list[Value], at: Path) -> Flat:
        types = programs.operand_types(jaxpr)[len(constants) :]
        flat = Flat([*map(_value, types)], [], [])
        flat.outputs = walk(jaxpr, constants + flat.inputs, flat.ops, at)
        return flat

    return start(jaxpr, [], ())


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
