"""The statistics by their definitions, in float64 NumPy."""

import numpy as np
import pytest


def normal(*shape, seed=0, scale=1.0):
    return (scale * np.random.default_rng(seed).normal(size=shape)).astype(np.float32)


def assert_measures(layer, y, slope, saturated, axis=-1, threshold=0.025):
    """`layer` is a report's layer, or the result of `activation_stats`."""
    units = np.shape(y)[axis]
    y, slope = (
        np.moveaxis(np.asarray(v, np.float64), axis, -1).reshape(-1, units)
        for v in (y, slope)
    )
    dead = (slope == 0).all(0)
    dormant = abs(y).mean(0) <= threshold * abs(y).mean()
    expected = {
        "mean": y.mean(),
        "var": y.var(),
        "mean_slope": slope.mean(),
        "non_finite": 0,
        "examples": len(y),
        "dead": dead.mean(),
        "saturated": np.mean(saturated),
        "dormant": dormant.mean(),
    }
    actual = {name: float(getattr(layer, name)) for name in expected}
    assert actual == pytest.approx(expected, rel=2e-5, abs=1e-6)
    stats = getattr(layer, "stats", layer)
    np.testing.assert_array_equal(stats.dead_mask, dead)
    np.testing.assert_array_equal(stats.dormant_mask, dormant)


def assert_relu(layer, x, **options):
    x = np.asarray(x, np.float64)
    assert_measures(layer, np.maximum(x, 0), x > 0, x <= 0, **options)


def assert_tanh(layer, x, **options):
    y = np.tanh(np.asarray(x, np.float64))
    assert_measures(layer, y, 1 - y**2, 1 - y**2 < 0.01, **options)


def assert_same(report, expected):
    assert report.to_dict() == pytest.approx(expected.to_dict(), rel=2e-5, abs=1e-6)
    for a, b in zip(report.layers, expected.layers, strict=True):
        assert a.examples == b.examples
        np.testing.assert_array_equal(a.dead_units, b.dead_units)
