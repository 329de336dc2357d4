"""One record for each activation. Lookup, tests, benchmarks and the manual read it."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeVar, cast

from jax import Array

from jaxact._core.wiring import Wiring

F = TypeVar("F", bound=Callable[..., Array])
Kind = Literal["elementwise", "gated", "simplex", "random"]
INF = math.inf


@dataclasses.dataclass(frozen=True, kw_only=True)
class Claims:
    """What an elementwise activation promises. The tests measure each field.

    Attributes:
        range: The infimum and the supremum.
        limits: The values at -inf and +inf; the ends of the range if None.
        slopes: The slopes at -inf and +inf.
        monotonic: Whether it never decreases.
        symmetry: "odd" if f(-x) = -f(x).
        jumps: The slope it reports at each discontinuity, by position.
        kinks: The same for each place where only the slope is discontinuous.
        joins: The same for each place where two pieces meet with one slope.
        bounds: The largest error of the value, the slope and the second derivative in
            float32 and float64. The derivatives are in units, and the value in ULP.
        value_in_units: The value is in units too, because an inner expression rounds.
    """

    range: tuple[float, float]
    limits: tuple[float, float] | None = None
    slopes: tuple[float, float]
    monotonic: bool = True
    symmetry: Literal["odd"] | None = None
    jumps: Mapping[float, float] = dataclasses.field(default_factory=dict)
    kinks: Mapping[float, float] = dataclasses.field(default_factory=dict)
    joins: Mapping[float, float] = dataclasses.field(default_factory=dict)
    bounds: tuple[float, float, float]
    value_in_units: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Record:
    """An activation at one setting of its parameters.

    Attributes:
        function: The public function.
        formula: Its definition, for people.
        textbook: The same as code, `textbook(m, x, ...)`, where `m` supplies exp, log,
            sqrt, tanh, erf, where and sum. None if it has no closed form.
        claims: What it promises, if it is elementwise.
        kind: What it takes and returns.
        params: The arguments, beyond the defaults, that the claims are made for.
        aliases: Its other public names.
    """

    function: Callable[..., Array]
    formula: str
    textbook: Callable[..., Any] | None
    claims: Claims | None
    kind: Kind
    params: Mapping[str, Any]
    aliases: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def label(self) -> str:
        """The name with its parameters, such as `gelu(approximate=False)`."""
        return call_text(self.name, self.params)

    @property
    def wiring(self) -> Wiring:
        return cast(Wiring, vars(self.function)["wiring"])

    def settings(self, **params: Any) -> dict[str, Any]:
        """Every parameter and flag: from `params`, the record or the default."""
        names = (*self.wiring.parameters, *self.wiring.flags)
        return {n: self.wiring.defaults[n] for n in names} | {**self.params, **params}

    def __call__(self, *args: Any, **kwargs: Any) -> Array:
        return self.function(*args, **{**self.params, **kwargs})


RECORDS: list[Record] = []


def call_text(name: str, params: Mapping[str, Any]) -> str:
    arguments = ", ".join(
        f"{key}={value.__name__ if inspect.isfunction(value) else repr(value)}"
        for key, value in params.items()
    )
    return f"{name}({arguments})" if params else name


def register(
    formula: str,
    textbook: Callable[..., Any] | None = None,
    claims: Claims | None = None,
    *,
    kind: Kind = "elementwise",
    aliases: tuple[str, ...] = (),
    **params: Any,
) -> Callable[[F], F]:
    """Record an activation. Stack it to record a second form of the same function."""

    def decorate(function: F) -> F:
        RECORDS.append(
            Record(function, formula, textbook, claims, kind, params, aliases)
        )
        return function

    return decorate
