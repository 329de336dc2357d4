"""A run of elementwise operations as a function, and its name in the catalogue."""

import dataclasses
import functools
import itertools
import math
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from scipy import special

from jaxact._activations import RECORDS, identity
from jaxact._core.configured import Configured
from jaxact._core.definition import Record
from jaxact._core.precision import working_dtype
from jaxact._diagnose import operations as ops
from jaxact._jaxpr import programs
from jaxact._jaxpr.fingerprint import Key, operation
from jaxact._jaxpr.flat import Op, Value, Values
from jaxact._jaxpr.programs import Equation

# From 0.03 to 10^5 on each side, and on no number where a kink is likely.
_PROBES = np.outer([-1, 1], 0.03 * 1.37 ** np.arange(49)).ravel().astype(np.float32)
_OVERFLOWS = np.abs(_PROBES) > 40  # Past this a formula may fail and still be the same.
_MOST_CONSTANTS = 6  # that are tried as a function's parameters
# For a parameter that is learned: swish's usual beta, and PReLU's slope, or minus it.
_STAND_INS = 1.0, 0.25, -0.25
IDENTITY = Configured(identity, {})  # Such a formula only guards against inf or NaN.
_NUMPY = types.SimpleNamespace(erf=special.erf, **vars(np))


@dataclasses.dataclass(frozen=True)
class Formula:
    """Operations that turn `x` into an array of its size, entry by entry.

    Attributes:
        constants: Those of its other operands that are one known number.
        order: Which axis of `x` each axis of the result is; `vmap` may transpose them.
    """

    x: Value
    ops: Sequence[Op]
    constants: Mapping[Value, Any]
    order: tuple[int, ...]

    @property
    def y(self) -> Value:
        return self.ops[-1].outputs[0]

    @property
    def parameters(self) -> list[Value]:
        """The operands that only a run of the model can tell."""
        known = {self.x, *self.constants, *(op.outputs[0] for op in self.ops)}
        return [
            *dict.fromkeys(v for op in self.ops for v in op.inputs if v not in known)
        ]

    def like_x(self, y: Array) -> Array:
        return jnp.transpose(y, np.argsort(self.order).tolist())

    def as_written(self, values: Mapping[Value, Any], x: Array) -> Array:
        """With the model's own dtypes and derivatives."""
        operands = Values({v: values[v] for v in (*self.parameters, *self.constants)})
        return self._run(operands, x, programs.bind)

    def widened(self, parameters: Mapping[Value, Any], x: Array) -> Array:
        """In float32 or more, on any shape, and without its custom derivatives."""
        rule = programs.inlining(functools.partial(loosely, working_dtype(x.dtype)))
        return self._run(Values({**self.constants, **parameters}), x, rule)

    def _run(self, values: Values, x: Array, rule: programs.Rule) -> Array:
        values[self.x] = x
        for op in self.ops:
            values.run(op, rule)
        return self.like_x(values[self.y])

    def probe(self, stand_in: float) -> np.ndarray:
        """Its values on the probes, with one number for all its parameters."""
        x = _PROBES.astype(working_dtype(self.x.dtype))
        parameters = {v: np.asarray(stand_in).astype(v.dtype) for v in self.parameters}
        column = x.reshape(-1, *[1] * (len(self.order) - 1))
        formula = dataclasses.replace(self, order=self.order or (0,))
        y = formula.widened(parameters, jnp.asarray(column))
        return np.resize(np.asarray(y, np.float64), _PROBES.shape)

    def identify(self) -> Configured | None:
        """The jaxact function with the same values, if there is one."""
        numbers = {self.x: 0} | {op.outputs[0]: n for n, op in enumerate(self.ops, 1)}
        steps = tuple(
            (operation(op.eqn), *(numbers.get(v, self._word(v)) for v in op.inputs))
            for op in self.ops
        )
        return _identify(Key((steps, self.x.dtype, self.order), self))

    def _word(self, value: Value) -> str:
        return repr(self.constants[value].item()) if value in self.constants else "?"


@functools.lru_cache(maxsize=1024)  # A model repeats a few formulas many times.
def _identify(key: Key) -> Configured | None:
    formula: Formula = key.alive
    numbers = dict.fromkeys(map(float, formula.constants.values()))
    constants = tuple(filter(math.isfinite, numbers))[:_MOST_CONSTANTS]
    # The formula's constants were rounded to the model's dtype.
    tolerance = max(1e-4, 2 * float(jnp.finfo(formula.x.dtype).eps))
    if not formula.parameters:
        y = formula.probe(0)
        return (
            IDENTITY if np.array_equal(y, _PROBES) else _match(y, constants, tolerance)
        )
    matches = (_match(formula.probe(value), None, tolerance) for value in _STAND_INS)
    return next(filter(None, matches), None)


def loosely(work: Any, eqn: Equation, operands: list[Any]) -> list[Any]:
    """Evaluate an elementwise equation in the dtype `work`, on any shapes."""
    kind, x = programs.kind(eqn), operands[0]
    if kind == "broadcast_in_dim":
        axes = range(len(eqn.params["shape"]))
        new = [n for n in axes if n not in eqn.params["broadcast_dimensions"]]
        return [lax.expand_dims(x, new) if np.ndim(x) else x]
    if kind == "convert_element_type":
        dtype = eqn.params["new_dtype"]
        return [jnp.astype(x, work if jnp.issubdtype(dtype, jnp.floating) else dtype)]
    if kind in ops.COPIES - {"stop_gradient"} or kind == "reduce_precision":
        return operands
    floats = [jnp.issubdtype(jnp.result_type(v), jnp.floating) for v in operands]
    arrays = [
        jnp.asarray(v, work if f else None)
        for v, f in zip(operands, floats, strict=True)
    ]
    return programs.bind(eqn, jnp.broadcast_arrays(*arrays))


def _candidates(
    constants: tuple[float, ...] | None,
) -> Iterator[tuple[Record, dict[str, Any]]]:
    """Each function at its defaults, and then with the constants as its parameters."""
    # Where two agree, as elu and celu do, the usual name comes first. A fixed slope
    # makes a leaky_relu, and a learned one a prelu.
    left_out = ("identity", "" if constants is None else "prelu")
    records = [r for r in RECORDS if r.kind == "elementwise" and r.name not in left_out]
    records.sort(key=lambda record: record.name in ("celu", "hard_tanh", "threshold"))
    yield from ((record, {}) for record in records)
    for record in records:
        if 0 < len(names := record.definition.parameters) <= 2:
            for values in itertools.product(constants or (), repeat=len(names)):
                yield record, dict(zip(names, values, strict=True))


def _match(
    y: np.ndarray, constants: tuple[float, ...] | None, tolerance: float
) -> Configured | None:
    best = None
    for record, params in _candidates(constants):
        textbook: Any = record.claims.textbook
        with np.errstate(all="ignore"):
            given = record.settings(**params).items()
            settings = {n: v if v is None else np.float64(v) for n, v in given}
            true = textbook(_NUMPY, _PROBES.astype(np.float64), **settings)
            errors = np.abs(y - true) / (1 + np.abs(true) + np.abs(_PROBES) / 100)
        error = errors[np.isfinite(errors) | ~_OVERFLOWS].max()
        if error < tolerance and _is_valid(record, params):
            best = Configured(record.func, record.keywords | params)
            tolerance = error / 2 - 1e-6  # A later one must be clearly nearer.
    return best


def _is_valid(record: Record, params: dict[str, Any]) -> bool:
    try:
        record.definition.accept(params)
    except ValueError:
        return False
    return True
