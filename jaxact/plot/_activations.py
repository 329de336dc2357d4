"""Value and slope, error against input, and variance by depth."""

import math

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxact import meanfield
from jaxact._probe.breaks import survey
from jaxact._probe.curve import Curve, curve
from jaxact._probe.reference import Reference
from jaxact._probe.run import ALL_DTYPES, float_types, settings
from jaxact._probe.scan import CHUNK, Scanner
from jaxact._probe.target import Target, titled
from jaxact.plot._style import tidy

Span = tuple[float, float]
_BINS = 256


def _literal(name: str) -> str:
    """A user's words, escaped so that matplotlib does not read them as mathematics."""
    return name.replace("$", r"\$")


def _check(span: Span) -> None:
    if not -math.inf < span[0] < span[1] < math.inf:
        raise ValueError(f"`span` must be two finite numbers, rising, got {span}.")


def curves(*fns: Target, span: Span = (-4, 4), **named: Target) -> Figure:
    """Draw each function's value and slope in its own panel, with its breaks marked.

    Args:
        fns: Elementwise JAX callables, or registered names.
        span: The least and the greatest input.
        named: More functions, to be shown under their keywords.
    """
    _check(span)
    pairs = titled(fns, named)
    columns = min(len(pairs), 4 if len(pairs) <= 16 else 6)
    rows = -(-len(pairs) // columns)
    width, height = (5.5, 3.8) if len(pairs) == 1 else (2.5, 2.0)
    figure = Figure((width * columns, height * rows + 0.3), layout="constrained")
    for number, (name, fn) in enumerate(pairs, 1):
        axes = figure.add_subplot(rows, columns, number)
        with settings():
            _draw(axes, curve(fn, 1), span)
        axes.set_title(_literal(name), fontsize="medium")
    lines = {str(line.get_label()): line for a in figure.axes for line in a.get_lines()}
    figure.legend(
        lines.values(), lines, loc="outside lower center", ncols=4, frameon=False
    )
    return figure


def _draw(axes: Axes, f: Curve, span: Span) -> None:
    s = survey(f)
    kinks, jumps = (
        np.array([x for x in xs if span[0] <= x <= span[1]])
        for xs in (s.kinks, s.jumps)
    )
    breaks, side = np.r_[kinks, jumps], 1e-6 * (span[1] - span[0])
    x = np.unique(np.r_[np.linspace(*span, 801), breaks - side, breaks, breaks + side])
    value, slope = f(x)
    # A NaN lifts the pen, so that no line crosses a gap.
    value[np.isin(x, jumps)] = slope[np.isin(x, breaks)] = np.nan
    axes.plot(x, value, color="C0", linewidth=2, label="value", zorder=3)
    axes.plot(x, slope, color="C1", linewidth=1.3, label="slope")
    for label, places, marker in ("kink", kinks, "o"), ("jump", jumps, "s"):
        if places.size:
            style = {"color": "C3", "markersize": 5, "zorder": 4, "label": label}
            axes.plot(places, f(places)[0], marker, **style)  # type: ignore[arg-type]
    axes.set_xlim(span)
    tidy(axes)


def errors(
    *fns: Target,
    reference: Target | None = None,
    dtype: DTypeLike = "float32",
    span: Span = (-10, 10),
    units: bool = False,
    **named: Target,
) -> Figure:
    """Draw the worst error of value and slope around each input.

    A cross at the top marks a wrong NaN. Errors below 0.1 are drawn as 0.1.

    Args:
        fns: Elementwise JAX callables, or registered names.
        reference: The true function, as in `audit`; by default each one in float64.
        dtype: float32, bfloat16 or float16.
        span: The least and the greatest input.
        units: Measure in units, which allow for the rounding of the input, not in ULP.
        named: More functions, to be shown under their keywords.
    """
    _check(span)
    (kind,) = float_types(dtype, ALL_DTYPES)
    largest = float(jnp.finfo(kind).max)
    wide = np.linspace(*span, CHUNK).clip(-largest, largest)
    x, centers = wide.astype(kind), wide.reshape(_BINS, -1).mean(axis=1)
    measure = "units" if units else "ULP"
    figure = Figure((10, 3.6), layout="constrained")
    panels = dict(
        zip(("value", "slope"), figure.subplots(1, 2, sharey=True), strict=True)
    )
    for name, fn in titled(fns, named):
        profile = Scanner(fn, Reference(fn, reference), kind).profile(x)
        for what, axes in panels.items():
            worst = profile[f"{what}_{measure.lower()}"].reshape(_BINS, -1).max(axis=1)
            (line,) = axes.plot(centers, np.maximum(worst, 0.1), label=_literal(name))
            if (broken := centers[np.isinf(worst)]).size:
                top, color = axes.get_xaxis_transform(), line.get_color()
                axes.scatter(
                    broken, 0.97 + 0 * broken, color=color, marker="x", transform=top
                )
    for what, axes in panels.items():
        axes.set(title=f"{what} in {kind.name}", xlabel="x", xlim=span, yscale="log")
        tidy(axes)
    panels["value"].set_ylabel(f"worst error, {measure}")
    _legend(panels["value"])
    return figure


def _legend(axes: Axes) -> None:
    lines = axes.get_lines()  # Passed by hand, or a name such as `_mine` is left out.
    axes.legend(lines, [str(line.get_label()) for line in lines], frameon=False)


def depth(
    *fns: Target,
    layers: int = 50,
    weight_var: float = 1.0,
    bias_var: float = 0.0,
    **named: Target,
) -> Figure:
    """Draw the variance of each layer's activations, from `meanfield.propagate`.

    Args:
        fns: Elementwise JAX callables, or registered names.
        layers: The depth of the network.
        weight_var: fan_in times the variance of a weight; 1 is LeCun's, and 2 He's.
        bias_var: The variance of a bias.
        named: More functions, to be shown under their keywords.
    """
    figure = Figure((6.5, 4), layout="constrained")
    axes = figure.subplots()
    for name, fn in titled(fns, named):
        signal = meanfield.propagate(
            fn, layers, weight_var=weight_var, bias_var=bias_var
        )
        axes.plot(np.arange(1, layers + 1), signal.var, label=_literal(name))
    axes.set(xlabel="layer", ylabel="variance of the activations", yscale="log")
    axes.set_title(
        f"weight variance {weight_var:g} / fan-in, bias variance {bias_var:g}"
    )
    tidy(axes)
    _legend(axes)
    return figure
