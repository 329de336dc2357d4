"""The report of `diagnose`, layer by layer."""

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from jaxact._diagnose.report import SHARES, Diagnosis
from jaxact.plot._style import Given, figure_of, panels, require, tidy

_NAMED = 24  # the most layers whose names fit under the axis


def diagnosis(report: Diagnosis, *, ax: Given = None) -> Figure:
    """Draw each layer's dead, saturated and dormant shares, and its signal's size.

    A red band marks a layer with non-finite outputs, and a question mark one whose
    units are a guess.

    Args:
        report: What `jaxact.diagnose` returned.
        ax: Two matplotlib axes of your own to draw in.
    """
    if not isinstance(report, Diagnosis):
        raise TypeError(
            f"`report` must be what jaxact.diagnose returns, got a "
            f"{type(report).__name__}."
        )
    if not (layers := report.layers):
        raise ValueError(f"There is nothing to draw. {report.findings[0]}")
    found = panels(ax, (7, 5), 2, 1, sharex=True)
    require(found, len(found) == 2, "two, for the shares and for the signal")
    shares, signal = found
    for name, marker in zip(SHARES, "os^", strict=True):
        values = [getattr(layer, name) for layer in layers]
        shares.plot(values, marker=marker, fillstyle="none", label=name)
    shares.set(ylim=(-0.05, 1.05), ylabel="share")
    shares.yaxis.set_major_formatter(PercentFormatter(1))

    signal.plot([layer.mean for layer in layers], "C3.-", label="mean")
    signal.plot([layer.var**0.5 for layer in layers], "C4.-", label="deviation")
    signal.plot([layer.mean_slope for layer in layers], "C5.-", label="mean slope")
    if signal.dataLim.height > 20:
        signal.set_yscale("symlog", linthresh=1)
    signal.set(xlabel="layer, in execution order", ylabel="output")
    if len(layers) <= _NAMED:
        names = [f"{layer._number} {layer.activation}" for layer in layers]
        signal.set_xticks(range(len(layers)), names, rotation=45, ha="right")
    else:
        signal.xaxis.set_major_locator(MaxNLocator(integer=True))
    for n, layer in enumerate(layers):
        if layer.units_guessed:
            shares.annotate("?", (n, layer.dead), (5, 3), textcoords="offset points")
    for axes in shares, signal:
        for n in (n for n, layer in enumerate(layers) if layer.non_finite):
            axes.axvspan(n - 0.5, n + 0.5, color="red", alpha=0.15, linewidth=0)
        axes.legend(frameon=False, ncols=3, loc="lower left", bbox_to_anchor=(0, 1))
        tidy(axes)
    return figure_of(shares)
