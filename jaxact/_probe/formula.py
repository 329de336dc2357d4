"""From a name or a callable to its formula over the real numbers."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from jaxact._activations import DEFINITIONS
from jaxact._core.activation import watcher
from jaxact._core.backend import portable
from jaxact._core.definition import Definition
from jaxact._core.roles import Role
from jaxact._exact.lowering import MAX_OPERATIONS, Cast, Lowering
from jaxact._exact.nodes import Node, NoRule, X, variable
from jaxact._jaxpr import positions, programs
from jaxact._probe.elementwise import on_any_array
from jaxact._probe.run import settings
from jaxact._probe.textbook import by_textbook


class Formula(NamedTuple):
    """What a function means.

    Attributes:
        root: Its value, or None if some part has no exact rule.
        obstacle: That part.
        has_surrogate: Whether it passes a surrogate to `jaxact.step`.
    """

    root: Node | None
    obstacle: str
    has_surrogate: bool


def parameter(name: str) -> Node:
    return variable(f"{name}=")  # So that one may be called x.


def formula(
    fn: Callable[..., Any], *parameters: str, dtype: DTypeLike = np.float64
) -> Formula:
    """Read an elementwise function, with these keywords as variables.

    Its constants are those of float64, so that none is rounded. The exception is one
    that it chooses by its input's type, as from `finfo`, which is that for `dtype`.
    """
    reader = Reader(fn, *parameters)
    try:
        root, obstacle = reader.root(replaced=reader.constants_for(dtype)), ""
    except NoRule as error:
        root, obstacle = None, str(error)
    return Formula(root, obstacle, reader.has_surrogate)


class Reader:
    """Traces a function, with each of jaxact's own activations as its definition."""

    def __init__(self, fn: Callable[..., Any], *parameters: str) -> None:
        self._fn, self._parameters = fn, parameters
        self._input: Array | None = None
        self._traces: dict[tuple[int, np.dtype], programs.Jaxpr] = {}
        self.has_surrogate = False

    def root(
        self,
        rank: int = 1,
        replaced: dict[float, float] | None = None,
        cast: Cast | None = None,
    ) -> Node:
        """The formula for an array with this many axes. It raises `NoRule`."""
        jaxpr = self.trace(rank)
        variables = X, *map(parameter, self._parameters)
        with settings(on_host=True):
            return Lowering(replaced, cast).formula(jaxpr, *variables)

    def constants_for(self, dtype: DTypeLike) -> dict[float, float] | None:
        """Each constant that is another for input of `dtype`, beyond its rounding.

        It is None if the two programs cannot be compared.
        """
        if np.dtype(dtype) == np.float64:
            return {}
        wide = [*_floats(self.trace(1))]
        try:
            narrow = [*_floats(self.trace(1, dtype))]
        except Exception:  # It need not take that type.
            return None
        if len(wide) != len(narrow):
            return None
        changed, kept = {}, set()
        for before, after in zip(wide, narrow, strict=True):
            with np.errstate(all="ignore"):
                rounded = before.astype(after.dtype)
            if np.array_equal(float(rounded), float(after), equal_nan=True):
                kept.add(float(before))
            else:
                changed[float(before)] = float(after)
        return changed if kept.isdisjoint(changed) else None

    def trace(self, rank: int, dtype: DTypeLike = np.float64) -> programs.Jaxpr:
        def called(x: Array, *values: Array) -> Array:
            self._input = x
            try:
                named = dict(zip(self._parameters, values, strict=True))
                return jnp.asarray(self._fn(x, **named))
            finally:
                self._input = None

        dtype = np.dtype(dtype)
        if (rank, dtype) not in self._traces:
            scalars = np.zeros(len(self._parameters), dtype)
            # A bit trick has no exact meaning, and the portable form has none.
            with settings(on_host=True), watcher(self._by_definition), portable():
                self._traces[rank, dtype] = on_any_array(called, rank, dtype, *scalars)
        return self._traces[rank, dtype]

    def _by_definition(
        self, definition: Definition, run: Callable[..., Any], *args: Any, **kwargs: Any
    ) -> Any:
        # Only jaxact's own are tested against their textbook formulas.
        if DEFINITIONS.get(definition.name) is not definition:
            return run(*args, **kwargs)
        given = definition.defaults | definition.bind(*args, **kwargs)
        if any(given[name] for name in definition.having(Role.FUNCTION)):
            self.has_surrogate = True
            return run(*args, **kwargs)
        if definition.having(Role.AXIS) or not definition.claims[0].textbook:
            return run(*args, **kwargs)
        dtype = jnp.result_type(*(given[name] for name in definition.inputs))
        keeps_integers = definition.having(Role.INTEGER_INPUT)
        if dtype.kind == "c" or (keeps_integers and dtype.kind in "iu"):
            return run(*args, **kwargs)
        is_finite = all(given[name] is self._input for name in definition.inputs)
        y = by_textbook(definition, run, given, is_finite)
        return y.astype(dtype) if jnp.issubdtype(dtype, jnp.floating) else y


def _floats(jaxpr: programs.Jaxpr) -> Iterator[np.generic]:
    """Every float that a program holds, in order."""
    arrays = list(programs.constants(jaxpr))
    for eqn in positions.needed(jaxpr):
        literals = filter(programs.is_literal, eqn.invars)
        arrays += [np.asarray(atom.val, atom.aval.dtype) for atom in literals]
        arrays += [c for body in programs.bodies(eqn) for c in programs.constants(body)]
    for array in arrays:
        is_plain = not programs.is_mutable(jax.typeof(array))
        if is_plain and jnp.issubdtype(array.dtype, jnp.floating):
            yield from np.ravel(array)[:MAX_OPERATIONS]
