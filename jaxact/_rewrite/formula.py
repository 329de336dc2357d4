"""A run of elementwise operations as a function, on its own shape or on any other."""

import dataclasses
import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxact._core.precision import working_dtype
from jaxact._jaxpr import programs
from jaxact._jaxpr.elementwise import COPIES
from jaxact._jaxpr.fingerprint import fingerprint, operation
from jaxact._jaxpr.flat import Flat, Op, Value, Values, flatten, needed
from jaxact._jaxpr.programs import Equation
from jaxact._rewrite import operations as ops
from jaxact._rewrite.slopes import Rule


@dataclasses.dataclass(frozen=True)
class Formula:
    """Operations that turn `x` into an array of its size, entry by entry.

    Attributes:
        constants: Those of its other operands that are one known number.
        parameters: The rest of them, which only a run of the model can tell.
        order: Which axis of `x` each axis of the result is; `vmap` may transpose them.
        rules: The custom derivatives of its operations.
    """

    x: Value
    ops: Sequence[Op]
    constants: Mapping[Value, Any]
    parameters: Sequence[Value]
    order: tuple[int, ...]
    rules: Mapping[Op, Rule]

    @property
    def y(self) -> Value:
        return self.ops[-1].outputs[0]

    @property
    def operands(self) -> list[Value]:
        """All that it reads."""
        return [self.x, *self.parameters, *self.constants]

    @property
    def sets_its_slope(self) -> bool:
        """Whether its derivative may differ from that of its values."""
        return bool(self.rules) or any(op.kind == "stop_gradient" for op in self.ops)

    def identity(self) -> Hashable:
        """Equal for two formulas with the same values and slopes."""
        words: dict[Value, Hashable] = {v: c.item() for v, c in self.constants.items()}
        variables = self.x, *self.parameters, *(op.outputs[0] for op in self.ops)
        words |= {v: (n, v.dtype) for n, v in enumerate(variables)}
        steps = ((operation(op.eqn), *map(words.get, op.inputs)) for op in self.ops)
        rules = (fingerprint(rule.jaxpr) for rule in self.rules.values())
        return *steps, *rules, self.order

    def like_x(self, y: Array) -> Array:
        return jnp.transpose(y, np.argsort(self.order).tolist())

    def as_written(self, values: Mapping[Value, Any], x: Array) -> Array:
        """With the model's own dtypes and derivatives."""
        known = Values({v: values[v] for v in self.operands} | {self.x: x})
        for op in self.ops:
            known.run(op)
        return self.like_x(known[self.y])

    def widened(
        self, parameters: Mapping[Value, Any], x: Array, with_rules: bool = False
    ) -> Array:
        """In float32 or more, and on any shape of its own rank."""
        work = working_dtype(x.dtype)
        known = Values({**self.constants, **parameters, self.x: x})
        for op in self.ops:
            if with_rules and op in self.rules:
                known.run(op, functools.partial(_with_rule, self.rules[op], work))
            else:
                known.run(op, functools.partial(loosely, work))
        return self.like_x(known[self.y])

    def on_vector(self, stand_in: float, x: Array, with_rules: bool = False) -> Array:
        """`widened`, with one number for all the entries of all its parameters."""
        parameters = {v: np.asarray(stand_in, _wide(v)) for v in self.parameters}
        column = x.reshape(-1, *[1] * (len(self.order) - 1))
        formula = dataclasses.replace(self, order=self.order or (0,))
        y = formula.widened(parameters, column, with_rules)
        return jnp.broadcast_to(y.ravel(), x.shape).astype(x.dtype)


def _wide(parameter: Value) -> Any:
    return np.float64 if ops.is_float(parameter) else parameter.dtype


def loosely(work: Any, eqn: Equation, operands: list[Any]) -> list[Any]:
    """Evaluate an equation of a formula in the dtype `work`, on any shapes.

    Custom derivatives are lost, and so is rounding to 16 bits or more.
    """
    kind, params = programs.kind(eqn), eqn.params
    arrays = [_as_work(v, work) for v in operands]
    if ops.is_polynomial(eqn):
        count = eqn.invars[0].aval.shape
        return [jnp.polyval(jnp.broadcast_to(arrays[0], count), arrays[1])]
    if programs.is_call(eqn):
        (body,) = programs.bodies(eqn)
        flat = flatten(body, ops.is_polynomial)
        return _run_loosely(work, flat, [*programs.constants(body), *arrays])
    if kind in COPIES - {"stop_gradient"}:
        return arrays
    if kind == "broadcast_in_dim":
        axes = range(len(params["shape"]))
        new = [n for n in axes if n not in params["broadcast_dimensions"]]
        return [lax.expand_dims(arrays[0], new) if arrays[0].ndim else arrays[0]]
    if kind == "convert_element_type":
        dtype = jnp.dtype(params["new_dtype"])
        only_rounds = jnp.issubdtype(dtype, jnp.floating) and dtype.itemsize > 1
        return [arrays[0].astype(work if only_rounds else dtype)]
    if kind == "bitcast_convert_type":
        arrays = [arrays[0].astype(eqn.invars[0].aval.dtype)]
    elif kind == "concatenate":
        arrays = _aligned(arrays, params["dimension"], eqn)
    elif kind in ("select_n", "stack", "clamp", "polynomial"):
        arrays = jnp.broadcast_arrays(*arrays)
    # The sizes have changed, so an equation's own dtypes and layouts no longer hold.
    cleared = dict.fromkeys(params.keys() & {"out_dtype", "sharding", "out_sharding"})
    return programs.bind(eqn.replace(params=params | cleared), arrays)


def _run_loosely(work: Any, flat: Flat, operands: list[Any]) -> list[Any]:
    known = Values(zip(flat.inputs, operands, strict=True))
    for op in flat.ops:
        known.run(op, functools.partial(loosely, work))
    return [known[value] for value in flat.outputs]


def _as_work(value: Any, work: Any) -> Array:
    is_float = jnp.issubdtype(jnp.result_type(value), jnp.floating)
    return jnp.asarray(value, work if is_float else None)


def _aligned(arrays: list[Array], axis: int, eqn: Equation) -> list[Array]:
    """Broadcast the parts of a concatenation along all the other axes."""
    sizes = jnp.broadcast_shapes(
        *(v.shape[:axis] + v.shape[axis + 1 :] for v in arrays)
    )
    lengths = (atom.aval.shape[axis] for atom in eqn.invars)
    return [
        jnp.broadcast_to(v, (*sizes[:axis], length, *sizes[axis:]))
        for v, length in zip(arrays, lengths, strict=True)
    ]


def backward_pass(rule: Rule) -> Flat | None:
    """A rule as a flat program. None if it is not elementwise, or reads more."""
    if rule.jaxpr is None:
        return None
    flat = flatten(rule.jaxpr, lambda eqn: False)
    flat.ops = needed(flat.ops, flat.outputs)
    is_closed = not programs.constants(rule.jaxpr)
    is_elementwise = all(ops.acts_on_entries(op.eqn) for op in flat.ops)
    return flat if is_closed and is_elementwise else None


def _with_rule(rule: Rule, work: Any, eqn: Equation, operands: list[Any]) -> list[Any]:
    """`loosely`, with the function's own backward pass."""
    flat: Any = backward_pass(rule)

    def filled(varied: dict[int, Array]) -> list[Any]:
        return [varied.get(*pair) for pair in enumerate(operands)]

    def value(varied: dict[int, Array]) -> Any:
        return loosely(work, eqn, filled(varied))[0]

    def pull_back(varied: dict[int, Array], cotangent: Array) -> Any:
        cotangents = _run_loosely(work, flat, [*filled(varied), cotangent])
        found = (v + jnp.zeros_like(cotangent) for v in cotangents)
        return (dict(zip(varied, found, strict=True)),)

    function = jax.custom_vjp(value)
    function.defvjp(lambda varied: (value(varied), varied), pull_back)
    varied = jnp.broadcast_arrays(
        *(_as_work(operands[n], work) for n in rule.positions)
    )
    return [function(dict(zip(rule.positions, varied, strict=True)))]
