"""What a proof is about: a program read as a formula, and what that took on trust."""

import sys
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxact._exact.nodes import Node, NoRule, NotElementwise, in_order, variable
from jaxact._exact.specials import is_same
from jaxact._jaxpr import elementwise, positions, programs
from jaxact._probe.curve import resolve
from jaxact._probe.formula import Reader
from jaxact._probe.target import Target

WITHIN_FLOAT64 = f"|x| is at most {sys.float_info.max:.2g}, where float64 ends"
_FINFO = "eps", "epsneg", "tiny", "smallest_subnormal", "max", "min"
_COMPUTING = elementwise.ELEMENTWISE - elementwise.CASTS - elementwise.COPIES
_MOST_NAMED = 4  # constants. With more, the program as a whole is said to differ.


class Premises(NamedTuple):
    root: Node
    assumptions: tuple[str, ...]


def premises(fn: Target) -> Premises:
    """The one formula that `fn` has for every array. It raises `NoRule` if none."""
    reader, casts = Reader(resolve(fn)), dict[np.dtype, None]()

    def noted(u: Node, dtype: np.dtype) -> Node:
        casts[dtype] = None
        return u

    root = reader.root(cast=noted)
    others = map(reader.root, higher_ranks(reader.trace))
    if not all(is_same(root, other) for other in others):
        raise NotElementwise("the number of axes of its input")
    if any(dtype.itemsize == 2 for dtype in casts):
        _require_one_source(reader.root(cast=_as_new_source))
    ignored = (f"a cast to {dtype} changes nothing" for dtype in casts)
    return Premises(root, (*ignored, *_from_float64(reader, root, casts)))


def higher_ranks(trace: Callable[[int], object]) -> Iterator[int]:
    """The numbers of axes, beside 1, of the arrays that a function takes.

    A mean over all axes but the first, say, combines nothing in an array of one axis.
    """
    for rank in range(2, positions.MOST_AXES + 1):
        try:
            trace(rank)
        except NotElementwise:
            raise
        except Exception:  # It refuses such an array, so it breaks no claim on one.
            continue
        yield rank


def _as_new_source(u: Node, dtype: np.dtype) -> Node:
    """A number that is rounded to 16 bits, as a variable of its own.

    Such a cast may be ignored where it only sets the precision of what follows. Where
    its result meets a number that did not pass it, the rounding may be the point.
    A cast to float32 is always ignored, as it rounds no input of the usual types.
    """
    if dtype.itemsize > 2 or not u.varies:
        return u
    _require_one_source(u)
    return variable(f"{u.number} in {dtype}")


def _require_one_source(root: Node) -> None:
    names = [n.param for n in in_order([root]) if n.op == "variable"]
    if len(names) > 1:
        dtype = max(names, key=len).split()[-1]
        raise NoRule(f"a cast to {dtype} of only a part of the computation")


def _steps(reader: Reader, dtype: str) -> list[str] | None:
    """The operations on an input of this type, or None if it refuses that type."""
    try:
        jaxpr = reader.trace(1, dtype)
    except Exception:
        return None
    return [k for k in map(programs.kind, positions.needed(jaxpr)) if k in _COMPUTING]


def _from_float64(reader: Reader, root: Node, casts: Container[np.dtype]) -> list[str]:
    """What the function would do otherwise for another type of input."""
    for dtype in "float32", "bfloat16", "float16":
        if jnp.dtype(dtype) in casts:  # Lacking its cast, it is read with fewer guards.
            continue
        if _steps(reader, dtype) not in (None, _steps(reader, "float64")):
            return [f"the input is float64, as the program is another in {dtype}"]
    changed = reader.constants_for(np.float32)
    if changed is None or len(changed) > _MOST_NAMED:
        return ["the input is float64, as the program is another in float32"]
    names = {float(getattr(jnp.finfo(np.float64), name)): name for name in _FINFO}
    assumptions = []
    for wide, narrow in changed.items():
        if not is_same(root, reader.root(replaced={wide: narrow})):
            name = f"finfo(float64).{names[wide]}" if wide in names else repr(wide)
            assumptions.append(f"a constant is {name}, and not float32's {narrow:.7g}")
    return assumptions
