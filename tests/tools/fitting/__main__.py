"""Fit the kernels' approximations and rewrite jaxact/_kernels/coefficients.py.

Run `python -m tests.tools.fitting` from the repository's root.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
from mpmath import mp

from jaxact._kernels.normal import ASYMPTOTE
from tests.tools.fitting.minimax import fit

mp.dps = 80
OUTPUT = Path("jaxact/_kernels/coefficients.py")
HEADER = '''\
"""Near-minimax coefficients. `python -m tests.tools.fitting` writes this file.

Each entry is a numerator, then a denominator if there is one, lowest power first. The
comment gives the relative error that it causes in its kernel, in exact arithmetic.
"""

Table = dict[str, tuple[tuple[float, ...], ...]]
'''


def exp_remainder(x):
    return (mp.expm1(x) - x) / x**2


def inverse_tail(x):
    return mp.exp(-x * x / 2) / (2 * mp.ncdf(-x))


def tanh_fraction(z):
    x = mp.sqrt(z)
    return (x**3 / (x - mp.tanh(x)) - 3) / z - 1


HALF = mp.log(2) / 2 * mp.mpf("1.001")
# name: (what is approximated, function, {dtype: (interval, degrees)})
TARGETS = {
    "EXPM1": (
        "(e^r - 1) / r",
        lambda r: mp.expm1(r) / r,
        {"float32": ((-HALF, HALF), (5, 0)), "float64": ((-HALF, HALF), (10, 0))},
    ),
    "EXP_REMAINDER": (
        "(e^x - 1 - x) / x^2",
        exp_remainder,
        {"float32": ((-1, 0), (6, 0)), "float64": ((-1, 0), (11, 0))},
    ),
    "LOG1P": (
        "log(1 + x) / x",
        lambda x: mp.log1p(x) / x,
        {"float32": ((0, 1), (9, 0)), "float64": ((0, 1), (20, 0))},
    ),
    "NORMAL_TAIL": (
        "k, in P(Z > x) = e^(-x^2 / 2) / (2 (c x + k)), with c = normal.ASYMPTOTE",
        lambda x: inverse_tail(x) - ASYMPTOTE * x,
        {"float32": ((0, 13.3), (4, 4)), "float64": ((0, 37.7), (10, 9))},
    ),
    "TANH_HALF": (
        "2 tanh(x / 2) / x, in z = x^2",
        lambda z: 2 * mp.tanh(mp.sqrt(z) / 2) / mp.sqrt(z),
        {"float32": ((0, 9.5**2), (3, 2)), "float64": ((0, 20**2), (6, 6))},
    ),
    "TANH_FRACTION": (
        "k, in x - tanh(x) = x z / (3 + z + z k), in z = x^2",
        tanh_fraction,
        {"float32": ((0, 9.5**2), (3, 3)), "float64": ((0, 20**2), (9, 9))},
    ),
    "ATANH": (
        "atanh(s) / s, in z = s^2",
        lambda z: mp.atanh(mp.sqrt(z)) / mp.sqrt(z),
        {"float32": ((0, 1 / 9), (4, 0)), "float64": ((0, 1 / 9), (10, 0))},
    ),
    "SIN_SQUARED": (
        "sin(r)^2 / r^2, in z = r^2",
        lambda z: mp.sinc(mp.sqrt(z)) ** 2,
        {"float32": ((0, 0.8**2), (4, 0)), "float64": ((0, 0.8**2), (8, 0))},
    ),
    "SNAKE_BY_ALPHA": (
        "the derivative of sin(u)^2 / u, in z = u^2",
        lambda z: 2 * mp.sinc(2 * mp.sqrt(z)) - mp.sinc(mp.sqrt(z)) ** 2,
        {"float32": ((0, 1.1**2), (5, 0)), "float64": ((0, 1.1**2), (10, 0))},
    ),
}
# How much of a fit's relative error reaches the kernel's result, where it is not all.
IMPORTANCE = {
    "NORMAL_TAIL": lambda x: 1 - ASYMPTOTE * x / inverse_tail(x),
    # The far end counts extra, so that the result rounds to exactly 1 there.
    "TANH_HALF": lambda z: mp.sech(mp.sqrt(z)) * (1 + z / 50),
    "TANH_FRACTION": lambda z: 1 / (1 + (3 + z) / (z * tanh_fraction(z))),
}


def slope(function):
    return lambda x: mp.diff(function, x)


def tanh_gelu(x):
    return x * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (x + mp.mpf("0.044715") * x**3))) / 2


def xielu_below(x):
    return x / 2 + mp.mpf("0.8") * (mp.expm1(x) - x)


# name: (function, a point near the zero that it crosses)
CROSSINGS = {
    "silu's slope": (slope(lambda x: x / (1 + mp.exp(-x))), -1.3),
    "mish's slope": (slope(lambda x: x * mp.tanh(mp.log1p(mp.exp(x)))), -1.2),
    "tanh gelu's slope": (slope(tanh_gelu), -0.75),
    "exact gelu's slope": (slope(lambda x: x * mp.ncdf(x)), -0.75),
    "xielu's slope": (slope(xielu_below), -1),
    "xielu": (xielu_below, -2.4),
}
REACH, DEGREE = 1 / 8, 4


def zeros():
    """The lines that give each crossing's Taylor series, about the nearest float32."""
    yield "# Where a function crosses zero, and its series there, for 16-bit results."
    yield f"ZERO_REACH = {REACH}"
    yield "ZEROS: dict[str, tuple[float, tuple[float, ...]]] = {"
    for name, (function, guess) in CROSSINGS.items():
        zero = float(np.float32(mp.findroot(function, guess)))
        terms = [float(np.float32(c)) for c in mp.taylor(function, zero, DEGREE)]
        error = max(
            abs(np.polyval(terms[::-1], t) / function(zero + t) - 1)
            for t in (-REACH, REACH)
        )
        yield f"# to {float(error):.1e}"
        yield f'"{name}": {zero, tuple(terms)},'
    yield "}"


def main():
    lines = [HEADER]
    for name, (meaning, function, cases) in TARGETS.items():
        lines += [f"# {meaning}", f"{name}: Table = {{"]
        for dtype, ((low, high), degrees) in cases.items():
            importance = IMPORTANCE.get(name, lambda x: 1)
            round_to = np.dtype(dtype).type
            *parts, error = fit(function, low, high, degrees, round_to, importance)
            note = f"on [{float(low):.4g}, {float(high):.4g}], to {float(error):.1e}"
            parts = tuple(tuple(part) for part in parts if len(part) > 1)
            lines += [f"# {note}", f'"{dtype}": {parts},']
            print(name, dtype, note)
        lines += ["}", ""]
    OUTPUT.write_text("\n".join([*lines, *zeros()]))
    subprocess.run([sys.executable, "-m", "ruff", "format", OUTPUT], check=True)


main()
