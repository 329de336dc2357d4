"""Hold a function's slope against its values."""

import numpy as np

from jaxact._probe.curve import Curve
from jaxact._probe.rounding import noise
from jaxact._probe.run import Floats, Mask


def wrong_slopes(f: Curve, smooth: Curve, x: Floats) -> tuple[Mask, Floats]:
    """Where the slope of `f` is not among the nearby secants of `smooth`; their mean.

    At a kink or a jump the secants spread out to cover the slopes of both sides.
    """
    step = smooth.epsilon ** (1 / 3)
    points = x[:, None] + step * np.arange(-2, 3)
    values, slope = smooth(points)[0], f(x)[1]
    secants = np.diff(values) / np.diff(points)
    low, high = secants.min(axis=1), secants.max(axis=1)
    size = abs(values).max(axis=1) + abs(x) * np.maximum(abs(low), abs(high))
    margin = high - low + noise(smooth, x, size) / step + noise(f, x, slope, 1)
    return (slope < low - margin) | (slope > high + margin), secants.mean(axis=1)
