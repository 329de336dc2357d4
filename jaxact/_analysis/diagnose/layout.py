"""Line up an activation's operands with its output.

Under `vmap` an operand's mapped axes can be anywhere, and the jaxpr does not say where.
But JAX moves them to the front of the result of a selection. So the output has the
layout that the model's author sees, and each operand's axes are followed there.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jax.extend import core

from jaxact._analysis.diagnose.calls import Call
from jaxact._analysis.diagnose.jaxprs import Equation, Jaxpr, bodies, opened

# For each axis of a value, the operand's axis that it came from.
Origins = tuple[int | None, ...]


def output_axes(call: Call, index: int) -> list[int]:
    """For each axis of an operand, its position in the output."""
    rank, shape = len(call.shape), call.eqn.invars[index].aval.shape
    if not (call.context.batched and shape):
        return list(range(rank - len(shape), rank))
    given: list[Origins | None] = [None] * len(call.eqn.invars)
    given[index] = tuple(range(len(shape)))
    (origins,) = _through(call.eqn, given)
    moved = rank == 1 or _selects(call.eqn)
    if origins is None or not moved or set(range(len(shape))) - set(origins):
        raise NotImplementedError(
            f"diagnose cannot tell the units of {call.record.name}{call.context.where} "
            "from the axes of vmap. Call the model on a batch, without vmap."
        )
    return [origins.index(axis) for axis in range(len(shape))]


def align(call: Call, index: int, operand: Any) -> Array:
    """An operand with the output's rank and order of axes."""
    value = jnp.asarray(operand)
    if value.size == 1:
        return value.reshape((1,) * len(call.shape))
    axes = output_axes(call, index)
    added = [axis for axis in range(len(call.shape)) if axis not in axes]
    order = sorted(range(value.ndim), key=axes.__getitem__)
    return jnp.expand_dims(value.transpose(order), added)


def _selects(eqn: Equation) -> bool:
    return eqn.primitive is lax.select_n_p or any(
        _selects(inner) for body in bodies(eqn) for inner in opened(body).eqns
    )


def _through(eqn: Equation, given: list[Origins | None]) -> list[Origins | None]:
    known = [origins for origins in given if origins is not None]
    if not known:
        return [None] * len(eqn.outvars)
    if eqn.primitive is lax.transpose_p:
        return [tuple(known[0][axis] for axis in eqn.params["permutation"])]
    if eqn.primitive is lax.broadcast_in_dim_p:
        placed = dict(zip(eqn.params["broadcast_dimensions"], known[0], strict=True))
        return [tuple(map(placed.get, range(len(eqn.params["shape"]))))]
    for body in bodies(eqn):
        # A cond's first operand picks the branch.
        if len(inputs := opened(body).invars) >= len(given) - 1:
            return _follow(opened(body), given[len(given) - len(inputs) :])
    return [
        next((origins for origins in known if len(origins) == v.aval.ndim), None)
        for v in eqn.outvars
    ]


def _follow(jaxpr: Jaxpr, given: list[Origins | None]) -> list[Origins | None]:
    found = dict(zip(jaxpr.invars, given, strict=True))

    def read(atom: Any) -> Origins | None:
        return None if isinstance(atom, core.Literal) else found.get(atom)

    for eqn in jaxpr.eqns:
        results = _through(eqn, [read(atom) for atom in eqn.invars])
        found.update(zip(eqn.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]
