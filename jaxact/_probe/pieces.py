"""A formula's true values on millions of float32 inputs, from thousands of exact ones.

Each binade, the floats between two powers of 2, is cut into pieces. A piece without a
seam gets the polynomial through 16 exact values, if its last terms show that it has
converged. Where a formula oscillates too fast for that, the function's own run in
float64 serves, if it matches the exact values on that piece.
"""

import bisect
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial import chebyshev

from jaxact._probe.budget import Budget
from jaxact._probe.run import Floats

# From inputs and the slopes reported there, to rows of value, slope and curvature.
Rows = Callable[[np.ndarray, Any], Any]
CHUNK = 2**16  # Inputs per call: all of a 16-bit type, and small enough for the cache.

_TOLERANCE = 2.0**-34  # relative, which is a thousandth of a ULP of float32
_TINY, HUGE = 2.0**-126, 2.0**200  # Past these, float32 tells no numbers apart.
# Chebyshev's nodes, rounded so that their places in a piece are exact in float64.
_NODES = np.round(chebyshev.chebpts2(16) * 2**20) / 2**20
_FIT = np.linalg.inv(chebyshev.chebvander(_NODES, 15))
_TO_POWERS = np.array(
    [np.pad(chebyshev.cheb2poly(np.eye(n + 1)[n]), (0, 15 - n)) for n in range(16)]
)
_OUTWARD = -np.inf, np.inf
_FEW = 32  # A piece of so few inputs is evaluated exactly.
_OSCILLATES, _HOPELESS = 8, 64  # pieces of one width in a binade, none of them done
_AFFORDABLE = 2**12  # exact values in a hopeless piece. Any more stay unverified.


class Piece(NamedTuple):
    low: float
    high: float
    rows: Rows


def _polynomial(terms: Any, centre: Any, radius: Any, x: Any) -> tuple[Any, ...]:
    t = (x.astype("float64") - centre) / radius
    return tuple(functools.reduce(lambda y, c: y * t + c, row[::-1]) for row in terms)


_compiled_polynomial = jax.jit(_polynomial)


def _fitted(y: Floats, low: float, high: float) -> Rows | None:
    """The polynomials through `y`, if they are accurate beside its least values."""
    terms = y @ _FIT.T
    least = np.where(y.min(axis=1) * y.max(axis=1) > 0, abs(y).min(axis=1), 0)
    allowed = _TOLERANCE * np.maximum(least, _TINY)
    # Rounding in the fit is relative to the greatest value.
    misfit = abs(terms[:, -3:]).sum(axis=1) + 2.0**-48 * abs(y).max(axis=1)
    if not ((misfit <= allowed) | np.isnan(y).all(axis=1))[:2].all():
        return None
    # Most binades are far from where an activation bends, and a cubic is faster.
    count = 4 if (abs(terms[:, 4:]).sum(axis=1) <= allowed / 2**10)[:2].all() else 16
    powers = terms[:, :count] @ _TO_POWERS[:count, :count]
    fixed = powers, (high + low) / 2, (high - low) / 2
    on_device = functools.cache(lambda: tuple(map(jnp.asarray, fixed)))

    def rows(x: np.ndarray, _: Any) -> Any:
        if x.size == CHUNK:
            return _compiled_polynomial(*on_device(), x)
        return _polynomial(*fixed, x)

    return rows


def agree(a: Floats, b: Floats) -> bool:
    """Whether two sets of rows have one value and slope, to a 64th of a float32 ULP."""
    a, b = (np.clip(rows[:2], -HUGE, HUGE) for rows in (a, b))
    return np.allclose(a, b, 2.0**-30, 2.0**-30 * _TINY, equal_nan=True)


class Pieces:
    """Rows at float32 inputs, which must rise or fall.

    Args:
        exact: The true rows.
        in_float64: The function's own.
        is_smooth: Whether there is no seam between two inputs.
        budget: Once it is spent, every binade that is still uncut is NaN.
    """

    def __init__(
        self,
        exact: Rows,
        in_float64: Rows,
        is_smooth: Callable[[float, float], bool],
        budget: Budget,
    ) -> None:
        self._exact, self._in_float64, self._is_smooth = exact, in_float64, is_smooth
        self._budget, self._binade = budget, functools.cache(self._cut)

    def prepare(self, x: np.ndarray) -> None:
        """Cut the binades of `x`, from those around 1, where activations bend."""
        binades = np.unique(x.view(np.uint32) >> 23).tolist()
        for binade in sorted(binades, key=lambda bits: abs(bits % 256 - 127)):
            self._binade(binade)

    def __call__(self, x: np.ndarray, reported: np.ndarray) -> Any:
        runs: list[tuple[Rows, slice]] = []
        while (start := runs[-1][1].stop if runs else 0) < x.size:
            binade = self._binade(int(x[start].view(np.uint32)) >> 23)
            piece = next(p for p in binade if p.low <= x[start] <= p.high)
            stop = _end_of_run(x, start, piece)
            # Neighbours that both run in float64 share one call.
            if runs and runs[-1][0] is piece.rows is self._in_float64:
                start = runs.pop()[1].start
            runs.append((piece.rows, slice(start, stop)))
        first, *rest = (rows(x[part], reported[part]) for rows, part in runs)
        return np.hstack([*map(np.stack, (first, *rest))]) if rest else first

    def _cut(self, binade: int) -> list[Piece]:
        """The pieces of the floats whose sign and exponent are these nine bits."""
        pieces: list[Piece] = []
        count = 2**23
        firsts = np.array([binade << 23], np.uint32)
        while firsts.size:
            ends = np.stack([firsts, firsts + count - 1], 1).view(np.float32)
            low, high = np.sort(ends.astype(np.float64)).T
            if not self._budget.allows_more():
                return pieces + [
                    Piece(*span, _unknown) for span in zip(low, high, strict=True)
                ]
            x = ((high + low) / 2)[:, None] + ((high - low) / 2)[:, None] * _NODES
            true = self._exact(x.ravel(), np.zeros(x.size)).reshape(-1, *x.shape)[:3]
            own = (
                self._in_float64(x.ravel(), None)
                if firsts.size >= _OSCILLATES
                else None
            )
            left: list[int] = []
            for i, span in enumerate(zip(low.tolist(), high.tolist(), strict=True)):
                rows = _fitted(true[:, i], *span)
                # On a seam at its very end, the slope of the other side is true too.
                if rows and not self._is_smooth(*np.nextafter(span, _OUTWARD).tolist()):
                    rows = None
                if not rows and own is not None:
                    same = agree(np.reshape(own, true.shape)[:, i], true[:, i])
                    rows = self._in_float64 if same else None
                if rows or count <= _FEW or firsts.size >= _HOPELESS:
                    pieces.append(Piece(*span, rows or self._one_by_one))
                else:
                    left += firsts[i], firsts[i] + count // 2
            firsts, count = np.array(left, np.uint32), count // 2
        return pieces

    def _one_by_one(self, x: np.ndarray, reported: Any) -> Floats:
        if x.size > _AFFORDABLE:
            return _unknown(x, reported)
        return np.asarray(self._exact(x, reported)[:3])


def _unknown(x: np.ndarray, reported: Any) -> Floats:
    return np.full((3, x.size), np.nan)


def _end_of_run(x: np.ndarray, start: int, piece: Piece) -> int:
    def is_outside(value: np.float32) -> bool:
        return not piece.low <= value <= piece.high

    return (
        bisect.bisect(x, False, start, key=is_outside) if is_outside(x[-1]) else x.size
    )
