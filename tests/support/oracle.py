"""True values from mpmath, through each activation's textbook formula."""

import types

import numpy as np
from mpmath import mp
from scipy import special

_SHARED = "exp", "log", "sqrt", "sin", "tanh", "pi"
_SCALAR = types.SimpleNamespace(
    **{name: getattr(mp, name) for name in (*_SHARED, "erf")},
    where=lambda condition, a, b: mp.mpf(a if condition else b),
)
_NUMPY = types.SimpleNamespace(
    **{name: getattr(np, name) for name in (*_SHARED, "where")}, erf=special.erf
)
_ROW = types.SimpleNamespace(exp=np.frompyfunc(mp.exp, 1, 1), log=mp.log, sum=mp.fsum)


def _settings(record, **params):
    settings = record.settings(**params).items()
    return {n: v if isinstance(v, bool | None) else mp.mpf(v) for n, v in settings}


def value(record, *inputs, **params):
    """The textbook formula at numbers, in mpmath's current precision."""
    inputs = map(mp.mpf, inputs)
    return record.claims.textbook(_SCALAR, *inputs, **_settings(record, **params))


def derivatives(record, x, **params):
    """The value and three derivatives at `x`, which is not where two pieces meet."""
    size = np.frexp(x)[1]
    # Enough bits to survive the formula's cancellation, and then the differences'.
    tail = 20 * min(abs(x), 10.5) ** 2 if abs(x) < 12_000 else 0
    with mp.workprec(400 + int(tail) + 4 * abs(int(size))):
        h = mp.ldexp(1, -70 + min(int(size), 0))
        a, b, c, d, e = (
            value(record, mp.mpf(x) + k * h, **params) for k in range(-2, 3)
        )
        rounding = 1000 * mp.eps * abs(c)  # A difference below this is a true 0.
        found = (
            c,
            mp.chop(8 * (d - b) - (e - a), rounding) / (12 * h),
            mp.chop(16 * (d + b) - 30 * c - (e + a), rounding) / (12 * h**2),
            mp.chop((e - a) - 2 * (d - b), rounding) / (2 * h**3),
        )
        # A derivative that vanishes at 0 shows as the differences' own error, about h².
        return [mp.chop(v, 100 * h * h) for v in found] if x == 0 else found


def in_parameter(record, x, name, p):
    """The value at `x`, and its derivative in one parameter."""

    def at(p):
        return value(record, x, **{name: p})

    with mp.workprec(2000):
        h = mp.ldexp(1, -200)
        return at(p), (at(p + h) - at(p - h)) / (2 * h)


def in_float64(record, x, **params):
    """The textbook formula in NumPy, for ordinary inputs and ordinary tolerance."""
    return record.claims.textbook(_NUMPY, x, **record.settings(**params))


def split(values):
    """Each of `values` as the nearest float64, and what that leaves."""
    nearest = np.array([float(v) for v in values])
    pairs = zip(values, nearest, strict=True)
    return nearest, np.array([float(v - n) if np.isfinite(n) else 0 for v, n in pairs])


def exact(row):
    return np.array([mp.mpf(float(v)) for v in row], object)


def on_row(record, row, **params):
    with mp.workprec(300):
        settings = _settings(record, **params)
        return split(record.claims.textbook(_ROW, exact(row), **settings))


def entmax(row, alpha):
    """By bisection on the threshold of the definition, for alpha above 1."""
    with mp.workprec(300):
        a = mp.mpf(alpha) - 1
        values, index, counts = np.unique(row, return_inverse=True, return_counts=True)
        z = a * (exact(values) - float(values[-1]))
        low, high = -mp.one, mp.zero
        for _ in range(200):
            level = (low + high) / 2
            p = [(v - level) ** (1 / a) if v > level else mp.zero for v in z]
            too_much = mp.fdot(p, counts.tolist()) > 1
            low, high = (level, high) if too_much else (low, level)
        return np.array(p, object)[index]
