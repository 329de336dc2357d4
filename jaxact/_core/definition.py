"""What `activation` knows about a function, and how it checks a call."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxact._core import inputs
from jaxact._core.claims import Claims
from jaxact._core.configured import Configured
from jaxact._core.naming import name_of, title
from jaxact._core.precision import working_dtype
from jaxact._core.roles import INPUTS, REQUIRED, Role, read_arguments

Kind = Literal["elementwise", "gated", "simplex", "random"]


class Definition:
    """An activation's arguments and claims. Making one refuses any mistake in them."""

    function: Callable[..., Array]  # The public one, which `activation` adds.
    has_units = True  # False for a mere wrapper, which `diagnose` looks inside.

    def __init__(self, body: Callable[..., Any], claims: Sequence[Claims]) -> None:
        self.name, self.claims = name_of(body), tuple(claims)
        self.signature = inspect.signature(body)
        self.arguments = read_arguments(self.name, body)
        self.defaults = {name: a.default for name, a in self.arguments.items()}
        self.inputs = self.having(*INPUTS)
        self.parameters = self.having(Role.PARAMETER)
        self.required = [n for n in self.parameters if self.defaults[n] is REQUIRED]
        self.accept({n: v for n, v in self.defaults.items() if v is not REQUIRED})
        for claim in self.claims:
            self.accept(claim.params)

    def having(self, *roles: Role) -> list[str]:
        """The names of the arguments with one of these roles."""
        return [name for name, a in self.arguments.items() if a.role in roles]

    @property
    def kind(self) -> Kind:
        if self.having(Role.KEY):
            return "random"
        if self.having(Role.AXIS):
            return "simplex" if self.having(Role.MASK) else "gated"
        return "gated" if len(self.inputs) > 1 else "elementwise"

    @property
    def records(self) -> list["Record"]:
        return [Record(self, claims) for claims in self.claims]

    def bind(self, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
        """The arguments of a call, by name."""
        try:
            return self.signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            takes = ", ".join(self.arguments)
            raise TypeError(f"{self.name}: {error}. It takes {takes}.") from None

    def accept(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments to compile with. Raise for any that is wrong."""
        accepted, numeric = {}, []
        for name, value in given.items():
            if (argument := self.arguments.get(name)) is None:
                raise TypeError(
                    f"{self.name} has no argument `{name}`. "
                    f"It takes {', '.join(self.arguments)}."
                )
            if value is not None or argument.default is not None:
                value = inputs.ACCEPT[argument.role](self.name, name, value)
                numeric += [argument] * (argument.role is Role.PARAMETER)
            accepted[name] = value
        if numeric:
            dtype = self._working_dtype(accepted)
            for a in numeric:
                inputs.check_domain(
                    self.name, a.name, accepted[a.name], a.domain, dtype
                )
            self._check_order(accepted)
        return accepted

    def _working_dtype(self, given: Mapping[str, Any]) -> Any:
        if self.inputs[0] not in given:
            # Only the call will tell, so refuse no more than it must.
            return np.float64
        if not jax.enable_x64.value:
            return np.float32
        dtype = jnp.result_type(*(given.get(name, 0.0) for name in self.inputs))
        return np.float64 if dtype.kind in "iub" else working_dtype(dtype)

    def _check_order(self, given: Mapping[str, Any]) -> None:
        for high in self.parameters:
            if (low := self.arguments[high].domain.not_below) is None:
                continue
            a, b = (given.get(name, self.defaults[name]) for name in (low, high))
            unknown = [
                v is None or v is REQUIRED or isinstance(v, jax.core.Tracer)
                for v in (a, b)
            ]
            if not any(unknown) and np.greater(a, b).any():
                raise ValueError(
                    f"{self.name}: `{low}` must not be above `{high}`, got {a} and {b}."
                )


class Record(Configured):
    """An activation at the setting that one of its `Claims` is made for."""

    def __init__(self, definition: Definition, claims: Claims) -> None:
        super().__init__(definition.function, claims.params)
        self.definition, self.claims = definition, claims
        self.name, self.kind, self.label = definition.name, definition.kind, title(self)

    def settings(self, **params: Any) -> dict[str, Any]:
        """Every parameter and option: from `params`, the claims or the default."""
        names = self.definition.having(Role.PARAMETER, Role.FLAG, Role.STATIC)
        return {n: self.definition.defaults[n] for n in names} | self.keywords | params


def definition_of(fn: object) -> Definition | None:
    """The definition behind a function that `activation` made, or else None."""
    found = getattr(fn, "definition", None)
    # A wrapper such as jit copies the attribute, but may be another function.
    return found if isinstance(found, Definition) and found.function is fn else None
