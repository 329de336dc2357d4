"""Name the jaxact function that a formula is, in its values and in its slopes."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxact._activations import DEFINITIONS, identity
from jaxact._core.configured import Configured
from jaxact._core.roles import FINITE, NUMBER
from jaxact._jaxpr.fingerprint import Key
from jaxact._jaxpr.state import untraced
from jaxact._lookup import textbook
from jaxact._probe.catalogue import PROBES, has_same_slope, match
from jaxact._probe.run import Floats, settings
from jaxact._rewrite import operations as ops
from jaxact._rewrite.formula import Formula, backward_pass

# For a parameter that is learned: swish's usual beta, and PReLU's slope, or minus it.
_STAND_INS = 1.0, 0.25, -0.25
_TRIALS = 0.3, -0.7, 1.9, -11.0  # Training may take a parameter anywhere.
_ROUNDED = 1e-4  # Papers and programs give a constant to about so many digits.
_CANCELLED = 1e-13  # What float64 may lose of a sum such as 1 + tanh(x), times 1 + |x|.
_UNDERFLOWS = 2.0**-126  # The probes run in float64, and float32 makes 0 of this.
_MAY_OVERFLOW = 40  # Past this input a formula may fail and still be the same.
_PLATEAU = 1e4  # Past this input, a function that tends to 0 has got there.
_EXTRA = 62  # Probes beside the formula's constants, where it may have a seam.


class Match(NamedTuple):
    """The catalogue's name for a formula.

    Attributes:
        learned: If the formula has one parameter, the argument of `function` that it
            is, and its sign there.
        is_twin: Whether `function` can take its place. It cannot if the formula has
            parameters that it is not known to have.
    """

    function: Configured
    learned: tuple[str, int] | None = None
    is_twin: bool = True

    @property
    def name(self) -> str:
        return self.function.__name__

    def twin(self, x: Array, *parameters: Array) -> Array:
        if self.learned is None:
            return self.function(x)
        name, sign = self.learned
        return self.function(x, **{name: parameters[0] if sign > 0 else -parameters[0]})


# Such a formula only guards against inf or NaN, or sets a gradient.
IDENTITY = Match(Configured(identity, {}))


def identify(formula: Formula) -> Match | None:
    key = Key(formula.identity(), formula)
    with settings(on_host=True), untraced():
        found = _identify(key)
    key.alive = None  # The cache must not keep a trace alive.
    return found


@functools.lru_cache(maxsize=1024)  # A model repeats a few formulas many times.
def _identify(key: Key) -> Match | None:
    formula: Formula = key.alive
    constants = [float(number) for number in formula.constants.values()]
    beside = np.outer(np.unique(np.abs(constants)), [-1.37, -0.73, 0.73, 1.37]).ravel()
    beside = np.resize([*beside[np.isfinite(beside)], 1e-9, -1e-9], _EXTRA)
    x = np.r_[PROBES.astype(np.float64), beside]
    # The formula's constants were rounded to the model's dtype.
    dtypes = [v.dtype for v in formula.operands if ops.is_float(v)]
    tolerance = max(_ROUNDED, *(float(jnp.finfo(dtype).eps) for dtype in dtypes))

    def values(stand_in: float) -> Floats:
        return np.asarray(formula.on_vector(stand_in, jnp.asarray(x)))

    for stand_in in _STAND_INS if formula.parameters else (0.0,):
        y = values(stand_in)
        if np.array_equal(y[: PROBES.size], PROBES) and not formula.parameters:
            return IDENTITY
        numbers = None if formula.parameters else constants
        found = match(y[: PROBES.size], numbers, 2 * tolerance)
        if found is None or not _has_its_slope(formula, stand_in, found, tolerance):
            continue
        if not formula.parameters:
            return Match(found) if _agrees(x, y, found, tolerance) else None
        for name, sign in _places_for_a_parameter(formula, found):
            trials = (
                _agrees(x, values(v), _at(found, name, sign * v), tolerance)
                for v in _TRIALS
            )
            if all(trials):
                return Match(found, (name, sign))
        return Match(found, is_twin=False)
    return None


def _at(found: Configured, name: str, value: float) -> Configured:
    return Configured(found.func, found.keywords | {name: value})


def _has_its_slope(
    formula: Formula, stand_in: float, found: Configured, tolerance: float
) -> bool:
    if not formula.sets_its_slope:
        return True
    if not all(map(backward_pass, formula.rules.values())):
        return False
    function = functools.partial(formula.on_vector, stand_in, with_rules=True)
    return has_same_slope(function, found, 2 * tolerance, np.float64)


def _places_for_a_parameter(
    formula: Formula, found: Configured
) -> Iterator[tuple[str, int]]:
    """The arguments that a formula's one parameter may be, at whatever value."""
    learned, *others = formula.parameters
    # A custom rule may treat the parameter in its own way.
    is_transposed = any(op.kind == "transpose" for op in formula.ops)
    if others or formula.sets_its_slope or is_transposed or not ops.is_float(learned):
        return
    definition = DEFINITIONS[found.__name__]
    for name in definition.parameters:
        if definition.arguments[name].domain in (FINITE, NUMBER):
            yield from ((name, 1), (name, -1))


def _agrees(x: Floats, y: Floats, found: Configured, tolerance: float) -> bool:
    """Whether small values are the same too, which `match` lets pass.

    A floor such as `maximum(x, 1e-9)` is there for a reason, and is no relu.
    """
    try:
        function: Callable[..., Any] = textbook(found.__name__, **found.keywords)
    except ValueError:  # The parameters contradict each other.
        return False
    shifted = (jnp.asarray(x * (1 + step)) for step in (0, -tolerance, tolerance))
    true, *beside = (np.asarray(function(v), np.float64) for v in shifted)
    allowed = tolerance * np.abs(true) + np.abs(beside - true).max(0)
    is_flat = (true == 0) & (np.abs(x) > _PLATEAU)
    allowed += np.where(is_flat, _UNDERFLOWS, _CANCELLED) * (1 + np.abs(x))
    has_overflowed = ~np.isfinite(y) & (np.abs(x) > _MAY_OVERFLOW)
    agrees = (np.abs(y - true) <= allowed) | has_overflowed | ~np.isfinite(allowed)
    return bool(agrees.all())
