"""What each argument of an activation is for, as its signature declares it."""

import dataclasses
import enum
import inspect
import math
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any

import jax
import numpy as np
from jax.typing import ArrayLike


class Role(enum.Enum):
    INPUT = enum.auto()
    INTEGER_INPUT = enum.auto()
    PARAMETER = enum.auto()
    KEY = enum.auto()
    AXIS = enum.auto()
    MASK = enum.auto()
    FUNCTION = enum.auto()
    FLAG = enum.auto()
    STATIC = enum.auto()


@dataclasses.dataclass(frozen=True)
class Domain:
    """The values that a parameter may take: `Annotated[float, Domain(...)]`.

    Attributes:
        description: What ends the sentence "`alpha` must be …" in an error.
        holds: Tests a number, or each entry of a NumPy or JAX array. Join comparisons
            with `&`, as in `lambda v: (v > 0) & (v < 1)`.
        not_below: The name of another parameter, which this one must not be below.
    """

    description: str
    holds: Callable[[Any], Any]
    not_below: str | None = None


NUMBER = Domain("a number, not NaN", lambda v: v == v)
FINITE = Domain("finite", lambda v: abs(v) < math.inf)
POSITIVE = Domain("positive and finite", lambda v: (v > 0) & (v < math.inf))
NON_NEGATIVE = Domain("finite and at least 0", lambda v: (v >= 0) & (v < math.inf))

Number = Annotated[ArrayLike, NUMBER]
Positive = Annotated[ArrayLike, POSITIVE]
NonNegative = Annotated[ArrayLike, NON_NEGATIVE]
Input = Annotated[ArrayLike, Role.INPUT]
IntegerInput = Annotated[ArrayLike, Role.INTEGER_INPUT]
Key = Annotated[jax.Array, Role.KEY]
Axis = Annotated[int | Sequence[int] | None, Role.AXIS]
Mask = Annotated[ArrayLike | None, Role.MASK]
Function = Annotated[Callable[..., Any] | None, Role.FUNCTION]

INPUTS = Role.INPUT, Role.INTEGER_INPUT
REQUIRED = inspect.Parameter.empty


@dataclasses.dataclass(frozen=True)
class Argument:
    """One argument of an activation. Only a parameter's domain is ever checked."""

    name: str
    role: Role
    default: Any
    domain: Domain = FINITE


def read_arguments(function: str, body: Callable[..., Any]) -> dict[str, Argument]:
    """The arguments of `body` by name. Raise a TypeError if they make no activation."""
    found: dict[str, Argument] = {}
    namespace = _namespace(body)
    for name, parameter in inspect.signature(body).parameters.items():
        leads = all(a.role is Role.KEY for a in found.values())
        try:
            found[name] = _read(parameter, namespace, leads)
        except TypeError as error:
            raise TypeError(f"{function}: `{name}` {error}") from None
    if not any(a.role in INPUTS for a in found.values()):
        raise TypeError(f"{function} has no input. Give it one as its first argument.")
    parameters = [a.name for a in found.values() if a.role is Role.PARAMETER]
    for argument in found.values():
        if argument.domain.not_below not in (None, *parameters):
            raise TypeError(
                f"{function}: the domain of `{argument.name}` refers to "
                f"{argument.domain.not_below!r}. Name one of {parameters}."
            )
    return found


def _namespace(fn: Any) -> dict[str, Any]:
    """The globals in which a callable's annotations were written."""
    fn = inspect.unwrap(fn)
    if hasattr(fn, "func"):  # a partial
        return _namespace(fn.func)
    return getattr(
        fn if inspect.isroutine(fn) else type(fn).__call__, "__globals__", {}
    )


def _read(
    parameter: inspect.Parameter, namespace: dict[str, Any], leads: bool
) -> Argument:
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise TypeError("collects any number of arguments. Name each one instead.")
    hint = _resolve(parameter.annotation, namespace)
    marks, default = list(_marks(hint)), parameter.default
    if len(marks) > 1 or not all(isinstance(mark, Role | Domain) for mark in marks):
        raise TypeError(
            f"is annotated with {marks}. Use one type from jaxact.arguments, such as "
            "Positive, or Annotated[float, Domain(...)]."
        )
    mark = marks[0] if marks else Role.INPUT if leads else _plain_role(hint, default)
    if leads and (
        mark not in (*INPUTS, Role.KEY) or parameter.kind is parameter.KEYWORD_ONLY
    ):
        raise TypeError(
            "comes first, so it is the input. That is passed by position, and has no "
            "domain or other role. Put the input before it."
        )
    if isinstance(mark, Role):
        return Argument(parameter.name, mark, default)
    try:
        mark.holds(np.ones(2))
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"has a domain that cannot test an array ({error}). Join its comparisons "
            "with &, as in (v > 0) & (v < 1)."
        ) from None
    return Argument(parameter.name, Role.PARAMETER, default, mark)


def _resolve(annotation: Any, namespace: dict[str, Any]) -> Any:
    """The type that an annotation stands for, which may be written as a string."""
    holder = type("Holder", (), {"__annotations__": {"hint": annotation}})
    try:
        return typing.get_type_hints(holder, namespace, include_extras=True)["hint"]
    except (NameError, AttributeError) as error:
        raise TypeError(
            f"has an annotation that cannot be read: {error}. Check its spelling, and "
            "import it at the top of the module."
        ) from None


def _marks(hint: Any) -> Iterator[Any]:
    """What `Annotated` adds to a type, or to a member of a union."""
    if typing.get_origin(hint) is Annotated:
        yield from hint.__metadata__
    else:
        for member in typing.get_args(hint):
            yield from _marks(member)


def _plain_role(hint: Any, default: Any) -> Role:
    """The role of an argument that declares none, from its type and its default."""
    if hint is bool or isinstance(default, bool):
        return Role.FLAG
    if hint in (int, str) or isinstance(default, str):
        return Role.STATIC
    return (
        Role.FUNCTION
        if default is not REQUIRED and callable(default)
        else Role.PARAMETER
    )
