"""Show from a program's structure that it treats every entry of its input alike.

The program is traced on an array whose sizes are symbols, so each array in it shows
which of the input's axes it still has. If no operation drops, cuts, reorders or counts
along one of those, each output is one and the same function of its own input. That
function is the same program with every symbol set to 1.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
from jax import export
from jax.typing import DTypeLike

from jaxact._jaxpr import programs
from jaxact._jaxpr.elementwise import ELEMENTWISE
from jaxact._jaxpr.programs import Equation, Jaxpr

_SYMBOLS = "a", "b", "c", "d", "e"
MOST_AXES = len(_SYMBOLS)  # A batch of videos has this many.

# These move entries about, and compute nothing.
MOVES = frozenset(
    {
        *("broadcast_in_dim", "concatenate", "expand_dims", "pad", "reshape", "rev"),
        *("slice", "split", "squeeze", "stack", "tile", "transpose", "unstack"),
    }
)
PICKS = frozenset({"dynamic_slice", "gather"})  # The same, given indices.
REDUCTIONS = frozenset(
    {
        *("reduce_sum", "reduce_prod", "reduce_max", "reduce_min"),
        *("reduce_and", "reduce_or", "reduce_xor", "argmax", "argmin"),
    }
)
CUMULATIVE = frozenset({"cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp"})
PRINTS = frozenset({"debug_print", "debug_callback"})
# What these do cannot be read.
OPAQUE = frozenset({"ffi_call", "io_callback", "pallas_call", "pure_callback"})

_ENTRY_BY_ENTRY = ELEMENTWISE | {"jaxact_cast", "jaxact_select"}
_HOLD_A_PROGRAM = {"cond", "while", *programs.CALLS}


@functools.cache
def _sizes() -> tuple[Any, ...]:
    """One set of symbols for all traces, so that jit's cache knows them again."""
    return tuple(export.symbolic_shape(", ".join(_SYMBOLS)))


def any_array(rank: int, dtype: DTypeLike) -> jax.ShapeDtypeStruct:
    """Stands for every array with this many axes, up to `MOST_AXES`."""
    return jax.ShapeDtypeStruct(_sizes()[:rank], dtype)


def at_one_position(value: Any) -> Any:
    """A shape or a parameter, with 1 for each symbol."""
    if type(value) is tuple:
        return tuple(map(at_one_position, value))
    return 1 if export.is_symbolic_dim(value) else value


def needed(jaxpr: Jaxpr) -> Iterator[Equation]:
    """The equations that the result may depend on, at any depth and in order."""
    jaxpr = programs.opened(jaxpr)
    used, kept = set(map(id, jaxpr.outvars)), []
    for eqn in reversed(jaxpr.eqns):
        has_effect = bool(eqn.effects) and programs.kind(eqn) not in PRINTS
        if has_effect or not used.isdisjoint(map(id, eqn.outvars)):
            used.update(map(id, eqn.invars))
            kept.append(eqn)
    for eqn in reversed(kept):
        for body in [] if programs.kind(eqn) in OPAQUE else programs.bodies(eqn):
            yield from needed(body)
        yield eqn


def crossings(jaxpr: Jaxpr) -> list[Equation]:
    """The equations that may treat entries unalike, or combine them."""
    return [eqn for eqn in needed(jaxpr) if not _keeps_positions(eqn)]


def in_words(crossing: Equation) -> str:
    if (kind := programs.kind(crossing)) == "dim_as_value":
        return "the size of its input"
    return f"{kind} across the entries of its input"


def _factors(size: Any) -> list[str]:
    """The axes of the input that an axis of this size is made of."""
    return sorted(str(size).split("*")) if export.is_symbolic_dim(size) else []


def _axes(atom: Any) -> list[str]:
    return [name for size in getattr(atom.aval, "shape", ()) for name in _factors(size)]


def _keeps_positions(eqn: Equation) -> bool:
    if (kind := programs.kind(eqn)) in OPAQUE:
        return False
    arrays = [_axes(atom) for atom in (*eqn.invars, *eqn.outvars)]
    for axes in arrays:
        # An axis that stands twice pairs every entry with every other.
        if len(set(axes)) < len(axes) or not set(axes) <= set(_SYMBOLS):
            return False
    if kind == "scan":  # Along an axis of the input, it must carry nothing across.
        scan = programs.read_scan(eqn)
        return not (_factors(scan.length) and scan.carried)
    if kind in _HOLD_A_PROGRAM:
        return True
    if kind in _ENTRY_BY_ENTRY or not any(arrays):
        reads_a_size = any(map(export.is_symbolic_dim, eqn.params.values()))
        return not reads_a_size
    present = {name for axes in arrays for name in axes}
    if any(set(_axes(result)) != present for result in eqn.outvars):
        return False
    return _leaves_the_axes_alone(eqn, present)


def _leaves_the_axes_alone(eqn: Equation, present: set[str]) -> bool:
    """For an operation whose results have every axis that its operands have."""
    kind, params = programs.kind(eqn), eqn.params
    shape = (eqn.invars or eqn.outvars)[0].aval.shape

    def are_fixed(axes: Sequence[int]) -> bool:
        return not any(_factors(shape[axis]) for axis in axes)

    if kind == "reshape":
        is_transposed = params["dimensions"] is not None
        same_order = _layout(shape) == _layout(eqn.outvars[0].aval.shape)
        return same_order and not is_transposed
    if kind == "rev":
        return are_fixed(params["dimensions"])
    if kind == "pad":
        return are_fixed([i for i, c in enumerate(params["padding_config"]) if any(c)])
    if kind in ("iota", "sort"):
        return are_fixed([params["dimension"]])
    if kind in CUMULATIVE:
        return are_fixed([params["axis"]])
    if kind == "gather":
        paired = params["dimension_numbers"].operand_batching_dims
        cut = [i for i, n in enumerate(params["slice_sizes"]) if n != shape[i]]
        return are_fixed([axis for axis in cut if axis not in paired])
    if kind == "dynamic_update_slice":
        return set(_axes(eqn.invars[1])) == present
    if kind.startswith("scatter"):
        _, indices, updates = eqn.invars
        return not _axes(indices) and set(_axes(updates)) == present
    return kind in {"dot_general", *MOVES, *PICKS, *REDUCTIONS}


def _layout(shape: Sequence[Any]) -> list[Any]:
    """The input's axes in a shape, with the product of the fixed sizes around each."""
    layout: list[Any] = [1]
    for size in shape:
        if not _factors(size):
            layout[-1] *= size
        for name in _factors(size):
            layout += name, 1
    return layout
