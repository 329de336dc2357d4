"""Sums that are held in several parts, on the first axis, for more precision.

Each part but the last has few bits. So sums of about one size add part by part without
rounding, as `lax.psum` adds them. A sum in one part is a plain number. All of this is
for NumPy and JAX alike.
"""

from typing import Any

import numpy as np

PARTS = 6  # In float32, 5 · 8 + 24 bits, of which a million additions may spoil 20.
_SPARE_BITS = 3  # A part that ends in so many zeros has very likely not been rounded.


def _bits(v: Any) -> int:
    return int(np.finfo(v.dtype).nmant) + 1


def _leading(v: Any, bits: int) -> Any:
    """Its first bits, without the others."""
    return (v.view(f"int{8 * v.dtype.itemsize}") & -(2 ** (_bits(v) - bits))).view(
        v.dtype
    )


def total(terms: Any, parts: int) -> Any:
    """The sum along the first axis, in that many parts."""
    if parts == 1:
        return terms.sum(0, keepdims=True)
    xp, terms = terms.__array_namespace__(), terms[None]
    steps = 2.0 ** (-(_bits(terms) // 3) * np.arange(1, parts))
    least = float(np.finfo(terms.dtype).tiny / steps[-1])
    top = _leading(abs(terms).max(1, keepdims=True).clip(least), 1)
    # All terms are cut at the same places, so the pieces between two add exactly.
    units = top * steps.astype(terms.dtype).reshape(-1, *[1] * (terms.ndim - 1))
    cut = xp.round(terms / units) * units
    return (xp.concat([cut, terms]) - xp.concat([xp.zeros_like(terms), cut])).sum(1)


def times(a: Any, b: Any) -> Any:
    """Terms that add up to the product of a sum and a number, without rounding."""
    if len(a) == 1:
        return a * b[None]
    xp, b = a.__array_namespace__(), b[None]
    p, q = (_leading(v, _bits(v) // 2) for v in (a, b))
    return xp.concat([u * v for u in (p, a - p) for v in (q, b - q)])


def minus(a: Any, terms: Any) -> Any:
    """A sum less some terms, as one number. The two may almost cancel."""
    parts = total(a.__array_namespace__().concat([a, -terms]), len(a))
    return sum(parts[1:], parts[0])  # The largest first, since it is they that cancel.


def precision(*sums: Any) -> Any:
    """The relative error of the least precise of these sums.

    Dividing the parts by 3, as `lax.pmean` may, leaves that of a plain number.
    """
    xp, eps = sums[0].__array_namespace__(), np.finfo(sums[0].dtype).eps
    if len(sums[0]) == 1:
        return eps
    short = xp.concat([v[:-1] for v in sums])
    is_exact = (short == _leading(short, _bits(short) - _SPARE_BITS)).all(0)
    return xp.where(is_exact, eps * eps, eps)
