"""Value and slope, error against input, and variance by depth."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxact import meanfield
from jaxact._probe.breaks import survey
from jaxact._probe.budget import SECONDS, Budget
from jaxact._probe.curve import Curve, curve
from jaxact._probe.pieces import CHUNK
from jaxact._probe.reference import Reference
from jaxact._probe.run import ALL_DTYPES, Floats, float_types, settings
from jaxact._probe.scan import Scanner
from jaxact._probe.target import Target, titled
from jaxact.plot._style import Given, figure_of, panels, require, tidy

Span = tuple[float, float]
_BINS = 256


def _literal(name: str) -> str:
    """A user's words, escaped so that matplotlib does not read them as mathematics."""
    return name.replace("$", r"\$")


def _check(span: Span) -> None:
    if not -math.inf < span[0] < span[1] < math.inf:
        raise ValueError(f"`span` must be two finite numbers, rising, got {span}.")


def _value_and_slope(ax: Given, **shared: Any) -> list[Axes]:
    """Axes for values and axes for slopes, which may be the same."""
    found = panels(ax, (10, 3.6), 1, 2, **shared)
    require(
        found, len(found) <= 2, "two for the values and the slopes, or one for both"
    )
    return [found[0], found[-1]]


def _line_pair(pair: list[Axes], name: str, x: Floats, rows: Any) -> Any:
    """Draw one function's two lines in one colour, and return that."""
    (line,) = pair[0].plot(x, rows[0], label=_literal(name))
    is_shared = pair[0] is pair[1]
    label = f"{_literal(name)}, slope" if is_shared else _literal(name)
    style = "--" if is_shared else "-"
    pair[1].plot(x, rows[1], style, color=line.get_color(), label=label)
    return line.get_color()


def curves(
    *fns: Target,
    span: Span = (-4, 4),
    overlay: bool = False,
    ax: Given = None,
    **named: Target,
) -> Figure:
    """Draw each function's value and slope in its own panel, with its breaks marked.

    Args:
        fns: Elementwise JAX callables, or registered names.
        span: The least and the greatest input.
        overlay: Draw all the values in one panel, and all the slopes in another.
        ax: Your own matplotlib axes to draw in, one for each panel. Given just one,
            all the functions share it, and their slopes are dashed.
        named: More functions, to be shown under their keywords.
    """
    _check(span)
    with settings():
        traces = [(name, _trace(curve(fn, 1), span)) for name, fn in titled(fns, named)]
    if overlay or (isinstance(ax, Axes) and len(traces) > 1):
        used = _overlaid(traces, ax)
    else:
        used = _apart(traces, ax)
    for axes in used:
        axes.set_xlim(span)
        tidy(axes)
    return figure_of(used[0])


class _Trace(NamedTuple):
    x: Floats
    rows: Floats  # value and slope
    marks: dict[str, tuple[Floats, Floats]]  # the kinks and the jumps


def _trace(f: Curve, span: Span) -> _Trace:
    s = survey(f)
    kinks, jumps = (
        np.array([x for x in xs if span[0] <= x <= span[1]])
        for xs in (s.kinks, s.jumps)
    )
    breaks, side = np.r_[kinks, jumps], 1e-6 * (span[1] - span[0])
    x = np.unique(np.r_[np.linspace(*span, 801), breaks - side, breaks, breaks + side])
    value, slope = rows = f(x)
    # A NaN lifts the pen, so that no line crosses a gap.
    value[np.isin(x, jumps)] = slope[np.isin(x, breaks)] = np.nan
    marks = {"kink": kinks, "jump": jumps}
    return _Trace(x, rows, {n: (at, f(at)[0]) for n, at in marks.items() if at.size})


def _overlaid(traces: list[tuple[str, _Trace]], ax: Given) -> list[Axes]:
    pair = _value_and_slope(ax)
    for name, (x, rows, _) in traces:
        _line_pair(pair, name, x, rows)
    for axes, what in zip(pair, ("value", "slope"), strict=True):
        axes.set(xlabel="x", ylabel="" if pair[0] is pair[1] else what)
    _legend(pair[0])
    return pair


def _apart(traces: list[tuple[str, _Trace]], ax: Given) -> list[Axes]:
    columns = min(count := len(traces), 4 if count <= 16 else 6)
    rows = -(-count // columns)
    width, height = (5.5, 3.8) if count == 1 else (2.5, 2.0)
    found = panels(ax, (width * columns, height * rows + 0.3), rows, columns)
    require(found, len(found) >= count, f"one for each of the {count} functions")
    for axes, (name, (x, (value, slope), marks)) in zip(found, traces, strict=False):
        axes.plot(x, value, color="C0", linewidth=2, label="value", zorder=3)
        axes.plot(x, slope, color="C1", linewidth=1.3, label="slope")
        for label, places in marks.items():
            marker = "o" if label == "kink" else "s"
            axes.plot(*places, marker, color="C3", markersize=5, zorder=4, label=label)
        axes.set_title(_literal(name), fontsize="medium")
    if ax is not None:
        _legend(found[0])
        return found[:count]
    for spare in found[count:]:
        spare.remove()
    lines = {
        str(line.get_label()): line for a in found[:count] for line in a.get_lines()
    }
    figure_of(found[0]).legend(
        lines.values(), lines, loc="outside lower center", ncols=4, frameon=False
    )
    return found[:count]


def errors(
    *fns: Target,
    reference: Target | None = None,
    dtype: DTypeLike = "float32",
    span: Span = (-10, 10),
    units: bool = False,
    ax: Given = None,
    **named: Target,
) -> Figure:
    """Draw the worst error of value and slope around each input.

    A cross at the top marks a wrong NaN. Errors below 0.1 are drawn as 0.1, and what is
    unverified is left out.

    Args:
        fns: Elementwise JAX callables, or registered names.
        reference: The true function, as in `audit`; by default each one's formula.
        dtype: float64, float32, bfloat16 or float16.
        span: The least and the greatest input.
        units: Measure in units, which allow for the rounding of the input, not in ULP.
        ax: Your own matplotlib axes to draw in: two, or one for value and slope.
        named: More functions, to be shown under their keywords.
    """
    _check(span)
    (kind,) = float_types(dtype, ALL_DTYPES)
    largest = float(jnp.finfo(kind).max)
    wide = np.linspace(*span, CHUNK).clip(-largest, largest)
    x, centers = wide.astype(kind), wide.reshape(_BINS, -1).mean(axis=1)
    measure = "units" if units else "ULP"
    pair = _value_and_slope(ax, sharey=True)
    for name, fn in titled(fns, named):
        truth = Reference(fn, reference, dtype=kind, budget=Budget(SECONDS))
        profile = Scanner(fn, truth, kind).profile(x)
        found = [profile[f"{what}_{measure.lower()}"] for what in ("value", "slope")]
        worst = np.fmax.reduce(np.reshape(found, (2, _BINS, -1)), axis=2)
        color = _line_pair(pair, name, centers, np.maximum(worst, 0.1))
        for axes, row in zip(pair, worst, strict=True):
            if (broken := centers[np.isinf(row)]).size:
                top, height = axes.get_xaxis_transform(), np.full(broken.size, 0.97)
                axes.scatter(broken, height, color=color, marker="x", transform=top)
    for axes, what in zip(pair, ("value", "slope"), strict=True):
        title = kind.name if pair[0] is pair[1] else f"{what} in {kind.name}"
        axes.set(title=title, xlabel="x", xlim=span, yscale="log")
        tidy(axes)
    pair[0].set_ylabel(f"worst error, {measure}")
    _legend(pair[0])
    return figure_of(pair[0])


def _legend(axes: Axes) -> None:
    """With a name such as `_mine`, but without a line that the caller left unnamed."""
    lines = {str(line.get_label()): line for line in axes.get_lines()}
    named = {n: line for n, line in lines.items() if not n.startswith("_child")}
    axes.legend(named.values(), named, frameon=False)


def depth(
    *fns: Target,
    layers: int = 50,
    weight_var: float = 1.0,
    bias_var: float = 0.0,
    ax: Axes | None = None,
    **named: Target,
) -> Figure:
    """Draw the variance of each layer's activations, from `meanfield.propagate`.

    Args:
        fns: Elementwise JAX callables, or registered names.
        layers: The depth of the network.
        weight_var: fan_in times the variance of a weight; 1 is LeCun's, and 2 He's.
        bias_var: The variance of a bias.
        ax: Your own matplotlib axes to draw in.
        named: More functions, to be shown under their keywords.
    """
    axes, *others = found = panels(ax, (6.5, 4), 1, 1)
    require(found, not others, "one")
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
    return figure_of(axes)
