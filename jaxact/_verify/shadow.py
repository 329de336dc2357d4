"""Run a program on one input, and beside each result keep what it should have been.

The idea is Herbgrind's (Sanchez-Stern et al., 2018, arXiv:1705.10416).
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from flint import arb

from jaxact._exact import lowering, points
from jaxact._exact.functions import precision
from jaxact._exact.nodes import Node, X
from jaxact._jaxpr import flat, places, programs
from jaxact._jaxpr.flat import Op, Value, Values

_COPIES = 2  # of the input. For just one, `jnp.piecewise` writes another program.
_PRECISION = 2048  # bits, which outlast any cancellation of floats


class Result(NamedTuple):
    """What an array holds at its worst entry, and the exact value there."""

    actual: float
    exact: arb

    @property
    def distance(self) -> arb:
        return abs(self.exact - self.actual).mid()

    @property
    def error(self) -> float:
        """Relative, and at most 1. It is 2 for inf and 3 for NaN."""
        if not math.isfinite(self.actual):
            return 2 + math.isnan(self.actual)
        if self.exact.is_nan() or self.exact.contains(self.actual):
            return 0
        share = float(self.distance / abs(self.exact))
        return share if share < 1 else 1


class Shadow:
    """A function of one array, as a list of operations that can be run twice."""

    def __init__(self, fn: Callable[..., Any], dtype: np.dtype) -> None:
        self._dtype = dtype
        self._jaxpr = programs.trace(fn, np.zeros(_COPIES, dtype))
        self.program = flat.flatten(self._jaxpr, _is_whole)
        self.makers = {v: op for op in self.program.ops for v in op.outputs}
        self._run = jax.jit(self._every_result)

    def _start(self, x: Any) -> Values:
        return Values(zip(self.program.inputs, [*self._jaxpr.consts, x], strict=True))

    def _every_result(self, x: jax.Array) -> list[Any]:
        values = self._start(x)
        for op in self.program.ops:
            values.run(op, _kept_apart)
        return [values[v] if lowering.is_real(v) else None for v in self.makers]

    def run(self, x: float) -> Values:
        """Each array in the program, as the machine computes it."""
        values = self._start(np.full(_COPIES, x, self._dtype))
        values.update(
            zip(self.makers, self._run(values[self.program.inputs[-1]]), strict=True)
        )
        return values

    def compare(self, x: float, actual: Values) -> tuple[dict[Value, Result], list[Op]]:
        """Each `Result`, and the conditionals whose two sides are exactly equal."""
        nodes = self._start(np.full(_COPIES, X))
        for op in self.program.ops:
            try:
                nodes.run(op, lowering.lower_equation)
            except lowering.NoRule:  # Then it is taken to be right.
                nodes.update({v: actual[v] for v in op.outputs})
        arrays = {
            v: lowering.as_nodes(nodes[v]).ravel().tolist()
            for op in self.program.ops
            for v in (*op.inputs, *op.outputs)
            if lowering.is_real(v) and 0 < math.prod(v.shape) <= lowering.MAX_OPERATIONS
        }
        roots: list[Node] = [n for array in arrays.values() for n in array]
        roots += [side for n in roots if n.op == "above" for side in n.args[:2]]
        with precision(_PRECISION):
            columns = points.balls(roots, {X: [arb(x)]})
        exact = {n: column[0] for n, column in zip(roots, columns, strict=True)}

        def worst(v: Value) -> Result:
            got = np.asarray(actual[v], np.float64).ravel().tolist()
            entries = map(Result, got, map(exact.__getitem__, arrays[v]))
            return max(entries, key=lambda result: result.error)

        def is_tied(n: Node) -> bool:
            return (
                n.op == "above"
                and n.args[0] is not n.args[1]
                and exact[n.args[0]] == exact[n.args[1]]
            )

        ties = [
            op for v, op in self.makers.items() if any(map(is_tied, arrays.get(v, ())))
        ]
        return {v: worst(v) for v in arrays}, ties

    def is_backward(self, op: Op) -> bool:
        """Whether the first output, the value, can do without this operation."""
        needed = {self.program.outputs[0]}
        for other in reversed(self.program.ops):
            if not needed.isdisjoint(other.outputs):
                needed.update(other.inputs)
        return needed.isdisjoint(op.outputs)

    def line(self, op: Op) -> tuple[str, int]:
        return places.line([*flat.follow(self._jaxpr, op.path)], or_jax_nn=True)


def _kept_apart(eqn: programs.Equation, operands: list[Any]) -> list[Any]:
    """Or the compiler would merge operations, and hide which one goes wrong."""
    results: list[Any] = jax.lax.optimization_barrier(programs.bind(eqn, operands))
    return results


def _is_whole(eqn: programs.Equation) -> bool:
    return programs.jax_function(eqn) in lowering.JAX_FUNCTIONS
