"""Rational approximation with near-minimax relative error, by Lawson's iteration."""

from mpmath import mp

NODES = 160
ITERATIONS = 25


def _horner(coefficients, x):
    return mp.fdot(coefficients, [x**k for k in range(len(coefficients))])


def _least_squares(columns, target):
    gram = mp.matrix([[mp.fdot(a, b) for a in columns] for b in columns])
    return mp.lu_solve(gram, [mp.fdot(column, target) for column in columns])


def fit(function, low, high, degrees, round_to, importance):
    """Return (numerator, denominator, worst relative error) for P/Q ≈ function.

    The fit is exact at 0. Coefficients are rounded one at a time, lowest power first,
    and the rest are refitted to absorb each rounding. The error at x counts
    `importance(x)` times.
    """
    low, high = mp.mpf(low), mp.mpf(high)
    xs = [
        low + (high - low) * mp.sinpi((k + 0.5) / (2 * mp.mpf(NODES))) ** 2
        for k in range(NODES)
    ]
    ys = [function(x) for x in xs]
    ks = [importance(x) for x in xs]
    p = [mp.mpf(float(function(mp.mpf("1e-20"))))] + [0] * degrees[0]
    q = [1] + [0] * degrees[1]
    free = [(side, k) for k in range(1, max(degrees) + 1) for side in (p, q)]
    free = [(side, k) for side, k in free if k < len(side)]
    weights = [mp.one] * NODES

    def errors():
        nodes = zip(xs, ys, ks, strict=True)
        return [k * abs(_horner(p, x) / _horner(q, x) / y - 1) for x, y, k in nodes]

    def refit():
        # P/Q = y becomes linear as P - yQ = 0, scaled by the previous Q.
        rows = [
            (x, y, k * mp.sqrt(w) / (y * _horner(q, x)))
            for x, y, k, w in zip(xs, ys, ks, weights, strict=True)
        ]
        for side, k in free:
            side[k] = 0
        columns = [
            [s * x**k * (1 if side is p else -y) for x, y, s in rows]
            for side, k in free
        ]
        target = [s * (y * _horner(q, x) - _horner(p, x)) for x, y, s in rows]
        for (side, k), value in zip(free, _least_squares(columns, target), strict=True):
            side[k] = value

    for iteration in range(ITERATIONS):
        refit()
        if iteration >= 3:  # Q has settled: move the weight to where the error is.
            weights = [w * e for w, e in zip(weights, errors(), strict=True)]
            largest = max(weights)
            weights = [w / largest for w in weights]
    while free:
        refit()
        side, k = free.pop(0)
        side[k] = mp.mpf(float(round_to(side[k])))
    return [float(c) for c in p], [float(c) for c in q], max(errors())
