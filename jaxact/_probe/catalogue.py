"""Recognize one of jaxact's activations by its values."""

import itertools
import math
import types
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from scipy import special

from jaxact._activations import RECORDS
from jaxact._core.configured import Configured
from jaxact._core.definition import Record

# From 0.03 to 10^5 on each side, and on no number where a kink is likely.
PROBES = np.outer([-1, 1], 0.03 * 1.37 ** np.arange(49)).ravel().astype(np.float32)
_OVERFLOWS = np.abs(PROBES) > 40  # Past this a formula may fail and still be the same.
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
            settings = {n: v if v is None else np.float64(v) for n, v in given}
            true = textbook(_NUMPY, PROBES.astype(np.float64), **settings)
            errors = np.abs(y - true) / (1 + np.abs(true) + np.abs(PROBES) / 100)
        error = errors[np.isfinite(errors) | ~_OVERFLOWS].max()
        if error < tolerance and _is_valid(record, params):
            best = Configured(record.func, record.keywords | params)
            tolerance = error / 2 - 1e-6  # A later one must be clearly nearer.
    return best


def _is_valid(record: Record, params: dict[str, Any]) -> bool:
    try:
        record.definition.accept(params)
    except ValueError:
        return False
    return True
