"""Checks on the numbers that the analyses take."""

import math
import operator
from typing import Any

import jax


def real(name: str, value: Any, minimum: float = -math.inf) -> float:
    """Return ``value`` as a finite float that is at least ``minimum``."""
    if isinstance(value, jax.core.Tracer):
        raise TypeError(
            f"{name} is a traced value, which has no number yet. Pass a Python number."
        )
    if not hasattr(value, "__float__") or getattr(value, "shape", ()) != ():
        raise TypeError(f"{name} must be one real number, got {value!r}.")
    number = float(value)
    if not math.isfinite(number):
        raise ValueError(f"{name} must be finite, got {number}.")
    if number < minimum:
        bound = "negative" if minimum == 0 else f"below {minimum:g}"
        raise ValueError(f"{name} must not be {bound}, got {number}.")
    return number


def variance(name: str, value: Any) -> float:
    """Return ``value`` as a finite float that is not negative."""
    return real(f"the variance {name}", value, 0)


def layers(depth: Any, limit: int) -> int:
    """Return ``depth`` as a number of layers, from 1 to ``limit``."""
    if not hasattr(depth, "__index__"):
        raise TypeError(f"depth must be a whole number of layers, got {depth!r}.")
    if not 1 <= depth <= limit:
        raise ValueError(f"depth must be from 1 to {limit:,}, got {depth}.")
    return operator.index(depth)
