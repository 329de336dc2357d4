"""Walk back from a result that rounding has spoiled, to the operation at fault."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxact._jaxpr.flat import Op, Value, Values
from jaxact._verify.fault import Kind
from jaxact._verify.shadow import Result, Shadow

_SUMS = {"add", "add_any", "sub", "one_minus_square", "polynomial", "reduce_sum"}
_SCALINGS = {"mul", "neg", "convert_element_type"}
_INHERITED = 1 / 8  # An operand with this share of a result's error explains it.

IN_FLOAT32 = "Compute in float32, as @jaxact.activation does."
_CLAMP = "Clamp its input with jnp.minimum or jnp.clip."
_SAFE_INPUT = "Give it a safe input with jnp.where, also in a branch that is not taken."
# For a sum that cancels, by the function that made one of its terms.
_IN_THE_VALUE = {
    "exp": "Write exp(u) - 1 as jnp.expm1(u).",
    "tanh": "Write 1 + tanh(u) as 2 * jaxact.sigmoid(2 * u).",
    "logistic": "Write 1 - sigmoid(u) as jaxact.sigmoid(-u).",
    "erf": "Write 1 + erf(u) as erfc(-u).",
    "cos": "Write 1 - cos(u) as 2 * sin(u / 2) ** 2.",
}
_IN_THE_SLOPE = {
    "expm1": "Give expm1(u) the slope exp(u), with jaxact.derivatives.",
    "tanh": "Use jaxact.tanh, whose slope does not cancel.",
    "logistic": "Use jaxact.sigmoid, whose slope does not cancel.",
}


class Culprit(NamedTuple):
    op: Op
    kind: Kind
    cure: str


@dataclasses.dataclass
class Walk:
    """From a wrong result to the operand that explains it, for as long as one does."""

    shadow: Shadow
    results: Mapping[Value, Result]
    actual: Values

    def back_from(self, value: Value) -> Culprit:
        became_nan = False
        while True:
            op, y = self.shadow.makers[value], self.results[value]
            became_nan |= math.isnan(y.actual)
            source = self._worst_operand(op)
            if source is None or not self._explains(source, y):
                break
            value = source
        if math.isfinite(y.actual):
            return self._inaccurate(op, y, source)
        # A type without inf overflows to NaN.
        is_large = _is_float(value) and abs(y.exact) > float(jnp.finfo(value.dtype).max)
        if is_large or (math.isinf(y.actual) and not y.exact.is_nan()):
            return Culprit(op, "overflow", f"{_CLAMP} {_wider(value)}".strip())
        is_pole = math.isinf(y.actual) and became_nan
        return Culprit(op, "0 × inf" if is_pole else "undefined", _SAFE_INPUT)

    def _explains(self, operand: Value, y: Result) -> bool:
        """Whether it is off by more than its rounding, and about as far as `y`."""
        error = self.results[operand].error
        rounding = float(jnp.finfo(operand.dtype).eps) if _is_float(operand) else 0
        return error > rounding and error >= min(y.error, 1) * _INHERITED

    def _worst_operand(self, op: Op) -> Value | None:
        operands = op.inputs
        if (
            op.kind == "select_n"
            and len(taken := np.unique(self.actual[operands[0]])) == 1
        ):
            operands = [operands[0], operands[1 + int(taken[0])]]

        def harm(value: Value) -> tuple[float, Any]:
            y = self.results[value]
            # In a sum it is the size of an error that counts, and not its share.
            by_size = op.kind in _SUMS and math.isfinite(y.actual)
            return (0, y.distance) if by_size else (y.error, 0)

        made = (v for v in operands if v in self.shadow.makers and v in self.results)
        return max(made, key=harm, default=None)

    def _inaccurate(self, op: Op, y: Result, source: Value | None) -> Culprit:
        value = op.outputs[0]
        narrow = IN_FLOAT32 if any(map(_is_narrow, (value, *op.inputs))) else ""
        if op.kind in _SUMS:
            cures = _IN_THE_SLOPE if self.shadow.is_backward(op) else _IN_THE_VALUE
            return Culprit(op, "cancellation", cures.get(self._behind(source), narrow))
        if _is_float(value) and abs(y.exact) < float(jnp.finfo(value.dtype).tiny):
            cure = _wider(value) or "Rescale it, or work with its logarithm."
            return Culprit(op, "underflow", cure)
        if source is None or not self.results[source].error:
            return Culprit(op, "rounding", narrow)
        # The operation is innocent: it magnifies the rounding of its operand.
        maker = self.shadow.makers[source]
        if op.kind == "log" and maker.kind in _SUMS:
            return Culprit(maker, "cancellation", "Write log(1 + u) as jnp.log1p(u).")
        return Culprit(maker, "rounding", narrow)

    def _behind(self, term: Value | None) -> str:
        """The function that made a term, through any scaling of it."""
        while term and (op := self.shadow.makers[term]).kind in _SCALINGS:
            term = self._worst_operand(op)
        return op.kind if term else ""


def _is_float(value: Value) -> bool:
    return bool(jnp.issubdtype(value.dtype, jnp.floating))


def _is_narrow(value: Value) -> bool:
    return _is_float(value) and value.dtype.itemsize < 4


def _wider(value: Value) -> str:
    """Advice to use a type with more range. bfloat16 has that of float32."""
    return IN_FLOAT32 if jnp.finfo(value.dtype).nexp < 8 else ""
