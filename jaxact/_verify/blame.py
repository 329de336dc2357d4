"""Trace a wrong result back to the operation where it first goes wrong."""

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxact._core.backend import portable
from jaxact._core.naming import title
from jaxact._exact.nodes import in_order
from jaxact._jaxpr import flat, places, programs
from jaxact._jaxpr.flat import Op, Value, Values
from jaxact._probe import catalogue
from jaxact._probe.curve import curve
from jaxact._probe.reference import Reference
from jaxact._probe.run import needs_x64, settings, value_and_slope
from jaxact._probe.target import Target, lookup
from jaxact._verify.fault import Fault, Kind
from jaxact._verify.shadow import Result, Shadow

_SUMS = {"add", "add_any", "sub", "one_minus_square", "reduce_sum"}
_INHERITED = 1 / 8  # An operand with this share of a result's error explains it.
# For a sum that cancels, by the operation that made one of its terms.
_UNCANCELLED = {
    "exp": "Write exp(u) - 1 as jnp.expm1(u).",
    "expm1": "JAX takes the slope of expm1 as expm1(u) + 1, so give it exp(u) with "
    "jaxact.derivatives.",
    "tanh": "Use jaxact.tanh, and write 1 + tanh(u) as 2 * jaxact.sigmoid(2 * u).",
    "logistic": "Use jaxact.sigmoid, and write 1 - sigmoid(u) as sigmoid(-u).",
    "erf": "Write 1 + erf(u) as erfc(-u).",
    "cos": "Write 1 - cos(u) as 2 * sin(u / 2) ** 2.",
}
_IN_FLOAT32 = "Compute in float32, as @jaxact.activation does."
_SAFE_INPUT = "Give it a safe input with jnp.where or jnp.clip, also in a branch that is not taken."


class Tracer:
    """Finds the causes of one function's faults in one dtype."""

    def __init__(
        self,
        fn: Target,
        reference: Reference,
        dtype: np.dtype,
        cotangents: Sequence[float] = (),
    ) -> None:
        self._fn, self._reference = lookup(fn), reference
        self._dtype, self._cotangents = dtype, cotangents

    @functools.cached_property
    def _shadow(self) -> Shadow:
        with portable():  # It has no bit tricks, which have no exact meaning.
            return Shadow(functools.partial(value_and_slope, self._fn), self._dtype)

    @functools.cached_property
    def _built_in(self) -> str:
        """Advice to use jaxact's own function, if it has this one."""
        root = self._reference.formula.root
        numbers = (
            n.param for n in in_order([root] if root else []) if n.op == "constant"
        )
        values = curve(self._fn)(catalogue.PROBES.astype(np.float64))[0]
        match = catalogue.match(values, numbers, tolerance=1e-5)
        if match is None or match.func is getattr(self._fn, "func", self._fn):
            return ""
        return f"jaxact.{title(match)} is the same function without this fault."

    def fault(self, symptom: str, order: int, x: float) -> Fault:
        """The cause of a wrong value (order 0) or slope (order 1) at `x`."""
        fault = Fault(self._dtype.name, symptom, x)
        if order and self._cotangents:
            cure = "Its backward rule must multiply the cotangent by the slope."
            return self._wrong_rule(fault, cure) or fault
        with settings(needs_x64(self._dtype)):
            shadow = self._shadow
            actual = shadow.run(x)
        with settings(on_host=True):
            results, ties = shadow.compare(x, actual)
            output = shadow.program.outputs[order]
            got = float(np.asarray(actual[output]).item())
            true = self._reference.exactly(np.array([x]), np.array([got]))[order, 0]
        # If it is about as wrong without any rounding, then rounding is not the cause.
        own = float(results[output].exact) if output in results else got
        if output in shadow.makers and not abs(own - true) > abs(got - own):
            op, kind, cure = _Walk(shadow.makers, results, actual).back_from(output)
            if op is not None:
                cure = f"{cure} {self._built_in}".strip()
                return _at(fault, kind, op.kind, shadow.line(op), cure)
        if self._reference.is_given:
            return dataclasses.replace(
                fault, cure="Its formula may not be the reference's."
            )
        if order and (
            found := self._wrong_rule(fault, "Correct it, or declare a surrogate.")
        ):
            return found
        if order and ties:
            cure = "Give the slope at this point with jaxact.derivatives."
            return _at(
                fault, "wrong derivative", ties[0].kind, shadow.line(ties[0]), cure
            )
        narrow = self._dtype.itemsize == 2  # Then its constants are coarsely rounded.
        return dataclasses.replace(fault, cure=_IN_FLOAT32 * narrow)

    def _wrong_rule(self, fault: Fault, cure: str) -> Fault | None:
        """Blame the custom rule that is farthest from the derivative of its own body."""
        with settings(on_host=True), portable():
            jaxpr = programs.trace(self._fn, x := np.full(1, fault.x))
            program = flat.flatten(jaxpr, lambda e: programs.kind(e) in programs.CUSTOM)
            values = Values(zip(program.inputs, [*jaxpr.consts, x], strict=True))
            gaps = {}
            for op in program.ops:
                values.run(op)
                if op.kind in (*programs.CUSTOM, "stop_gradient"):
                    gaps[op] = _gap(op, [values[v] for v in op.inputs])
        if (op := max(gaps, key=gaps.__getitem__, default=None)) is None or not gaps[
            op
        ]:
            return None
        nested = [*flat.follow(jaxpr, op.path)]
        inside = [
            e for body in programs.bodies(op.eqn) for e in programs.equations(body)
        ]
        line = places.line(nested)
        line = line if line[0] else places.line(nested + inside[-1:])
        return _at(fault, "wrong derivative", op.kind.removesuffix("_call"), line, cure)


def _at(
    fault: Fault, kind: Kind, operation: str, line: tuple[str, int], cure: str
) -> Fault:
    return Fault(fault.dtype, fault.symptom, fault.x, kind, operation, *line, cure)


def _gap(op: Op, operands: list[Any]) -> float:
    """How far an operation's backward pass is from that of its plain body."""

    def plainly(eqn: programs.Equation, operands: list[Any]) -> Sequence[Any]:
        is_stop = programs.kind(eqn) == "stop_gradient"
        return operands if is_stop else programs.bind(eqn, operands)

    def slopes(rule: programs.Rule) -> Any:
        y, pull_back = jax.vjp(lambda *v: rule(op.eqn, list(v))[0], *operands)
        found = pull_back(jnp.full_like(y, -2))
        return np.concatenate(
            [np.ravel(v) for v in found if v.dtype != jax.dtypes.float0]
        )

    return float(
        np.nan_to_num(
            abs(slopes(programs.bind) - slopes(programs.inlining(plainly)))
        ).max()
    )


@dataclasses.dataclass
class _Walk:
    """From a wrong result to the operand that explains it, for as long as one does."""

    makers: Mapping[Value, Op]
    results: Mapping[Value, Result]
    actual: Values

    def back_from(self, value: Value) -> tuple[Op | None, Kind, str]:
        if self.results[value].error == 0:
            return None, "unknown", ""
        met_zero = False  # Whether an infinity became NaN on its way.
        while True:
            op, y = self.makers[value], self.results[value]
            source = self._worst_operand(op)
            error = self.results[source].error if source else 0
            met_zero |= math.isnan(y.actual) and error < 3
            if not (
                source
                and error >= min(y.error, 1) * _INHERITED
                and self._is_wrong(source)
            ):
                return self._classify(op, y, source, met_zero)
            value = source

    def _is_wrong(self, value: Value) -> bool:
        """Whether it has more than its own rounding."""
        is_float = jnp.issubdtype(value.dtype, jnp.floating)
        return self.results[value].error > (
            float(jnp.finfo(value.dtype).eps) if is_float else 0
        )

    def _worst_operand(self, op: Op) -> Value | None:
        operands = op.inputs
        if op.kind == "select_n" and np.size(index := self.actual[operands[0]]) == 1:
            operands = [operands[0], operands[1 + int(np.asarray(index).item())]]

        def harm(value: Value) -> tuple[float, Any]:
            y = self.results[value]
            # In a sum it is the size of an error that counts, and not its share.
            return (
                (y.error, 0) if y.error > 1 or op.kind not in _SUMS else (0, y.distance)
            )

        made = (v for v in operands if v in self.makers and v in self.results)
        return max(made, key=harm, default=None)

    def _classify(
        self, op: Op, y: Result, source: Value | None, met_zero: bool
    ) -> tuple[Op, Kind, str]:
        dtype = op.outputs[0].dtype
        is_float = jnp.issubdtype(dtype, jnp.floating)
        in_float32 = _IN_FLOAT32 if is_float and dtype.itemsize == 2 else ""
        short = (
            in_float32 if dtype == np.float16 else ""
        )  # bfloat16 has float32's range.
        if not math.isfinite(y.actual):
            if math.isinf(y.actual) and not y.exact.is_nan():
                clamp = "Clamp its input with jnp.minimum or jnp.clip."
                return op, "overflow", f"{clamp} {short}".strip()
            return (
                op,
                "0 × inf" if math.isinf(y.actual) and met_zero else "undefined",
                _SAFE_INPUT,
            )
        if (
            is_float
            and op.kind not in _SUMS
            and abs(y.exact) < float(jnp.finfo(dtype).tiny)
        ):
            return op, "underflow", short or "Rescale it, or work with its logarithm."
        if op.kind in _SUMS:
            return (
                op,
                "cancellation",
                _UNCANCELLED.get(self._made_by(source), in_float32),
            )
        if source is None or not self.results[source].error:
            return op, "rounding", in_float32
        # The operation is innocent: it magnifies the rounding of its operand.
        if op.kind == "log" and self.makers[source].kind in _SUMS:
            return (
                self.makers[source],
                "cancellation",
                "Write log(1 + u) as jnp.log1p(u).",
            )
        return self.makers[source], "rounding", in_float32

    def _made_by(self, value: Value | None) -> str:
        """The function behind a term, through any scaling of it."""
        while value and (op := self.makers[value]).kind in (
            "mul",
            "neg",
            "convert_element_type",
        ):
            value = self._worst_operand(op)
        return op.kind if value else ""
