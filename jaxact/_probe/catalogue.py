"""Recognize one of jaxact's activations.

`match` names a function by its values. Only if `has_same_slope` holds too is it the
same function, fit to be advised or put in its place: a spike has the values of `step`.
"""

import itertools
import math
import types
from collections.abc import Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from scipy import special

from jaxact._activations import RECORDS
from jaxact._core.configured import Configured
from jaxact._core.definition import Record
from jaxact._jaxpr.state import untraced
from jaxact._probe.run import Floats, needs_x64, settings
from jaxact._probe.target import Activation

# From 0.03 to 10^5 on each side, and on no number where a kink is likely.
PROBES = np.outer([-1, 1], 0.03 * 1.37 ** np.arange(49)).ravel().astype(np.float32)
_MAY_OVERFLOW = 40  # Past this input a formula may fail and still be the same.
_CENTRAL = 4  # Up to this input, a slope of 0 is meant, and is no underflow.
# A surrogate may be far narrower than the gaps in PROBES, so these close in on a seam.
_BESIDE = np.outer([-1, 1], 3.0 ** -np.arange(1, 12)).ravel()
# Each sign and a loss scale, for a backward pass that masks or clips its cotangent.
_COTANGENTS = 1.0, -1.0, 2.0**15
_MOST_CONSTANTS = 6  # that are tried as a function's parameters
_NUMPY = types.SimpleNamespace(erf=special.erf, **vars(np))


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


def match(
    y: np.ndarray, constants: Iterable[float] | None, tolerance: float
) -> Configured | None:
    """The function that has the values `y` on PROBES.

    Args:
        constants: The numbers in the formula, or None if its parameters are learned.
    """
    if constants is not None:
        numbers = filter(math.isfinite, dict.fromkeys(constants))
        constants = tuple(numbers)[:_MOST_CONSTANTS]
    best = None
    for record, params in _candidates(constants):
        textbook: Any = record.claims.textbook
        with np.errstate(all="ignore"):
            given = record.settings(**params).items()
            options = {n: v if v is None else np.float64(v) for n, v in given}
            true = textbook(_NUMPY, PROBES.astype(np.float64), **options)
            errors = np.abs(y - true) / (1 + np.abs(true) + np.abs(PROBES) / 100)
        error = errors[np.isfinite(errors) | (np.abs(PROBES) <= _MAY_OVERFLOW)].max()
        if error < tolerance and _is_valid(record, params):
            best = Configured(record.func, record.keywords | params)
            tolerance = error / 2 - 1e-6  # A later one must be clearly nearer.
    return best


def has_same_slope(
    fn: Activation, found: Configured, tolerance: float, dtype: DTypeLike = "float32"
) -> bool:
    """Whether the backward pass of `fn` is that of `found`, which `match` gave for it.

    Right on a kink, or where `fn` overflows far out, they may differ.

    Args:
        fn: It gets a vector of `dtype`, and must keep its custom derivatives.
        tolerance: As a share of the largest slope near 0.
    """
    numbers = (v for v in found.keywords.values() if isinstance(v, float))
    seams = np.array([0.0, *numbers])[:, None]
    # A seam's own place was rounded to the model's dtype, by up to the tolerance.
    offsets = _BESIDE + np.sign(_BESIDE) * tolerance * np.abs(seams)
    x = np.r_[PROBES, (seams + offsets).ravel()].astype(dtype)
    own, true = _slopes(fn, x), _slopes(found, x)

    is_central = np.abs(x) <= _CENTRAL
    typical = np.abs(true[:, is_central & np.isfinite(true[0])]).max()
    is_plateau = is_central & (true == 0)
    allowed = np.where(is_plateau, 0, tolerance * (np.abs(true) + typical))
    with np.errstate(invalid="ignore"):
        agrees = np.abs(own - true) <= allowed
    has_overflowed = ~np.isfinite(own) & (np.abs(x) > _MAY_OVERFLOW)
    return bool((agrees | has_overflowed | ~np.isfinite(true)).all())


def _slopes(fn: Activation, x: np.ndarray) -> Floats:
    """A row for each of _COTANGENTS: what the backward pass multiplies it by."""

    def pulled_back(x: jax.Array) -> list[jax.Array]:
        y, pull_back = jax.vjp(fn, x)
        return [pull_back(jnp.full_like(y, g))[0] / g for g in _COTANGENTS]

    with settings(needs_x64(x.dtype)), untraced():
        return np.array(jax.jit(pulled_back)(x), np.float64)


def _is_valid(record: Record, params: dict[str, Any]) -> bool:
    try:
        record.definition.accept(params)
    except ValueError:
        return False
    return True
