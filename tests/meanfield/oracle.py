"""Gaussian expectations by methods that share nothing with the code under test."""

import jax
import mpmath
import numpy as np

_Z, _WEIGHTS = np.polynomial.hermite_e.hermegauss(120)


def exact(f, mean, var, breaks=(0,)):
    """Return E[f(x)] for x ~ N(mean, var) by mpmath, told where the breaks are."""
    with mpmath.workdps(20):
        std = mpmath.sqrt(var)
        edges = {mean + k * std for k in (-14, -6, -2, 2, 6, 14)} | set(breaks)
        return mpmath.quad(
            lambda x: f(x) * mpmath.npdf(x, mean, std),
            sorted(edges),
            method="gauss-legendre",
        )


def exact_moments(f, mean, var, breaks=(0,)):
    first = exact(f, mean, var, breaks)
    return float(first), float(exact(lambda x: (f(x) - first) ** 2, mean, var, breaks))


def hermite(fn):
    """Return E, z, and a smooth fn with two derivatives at Gauss–Hermite nodes z."""
    with jax.enable_x64(True):
        both = jax.value_and_grad(jax.grad(fn))
        value, (slope, curvature) = jax.jit(jax.vmap(lambda x: (fn(x), both(x))))(_Z)
    weights = _WEIGHTS / _WEIGHTS.sum()
    return weights.dot, _Z, *map(np.asarray, (value, slope, curvature))
