"""The look that all plots share, and the axes that they draw in."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

Given = Axes | Sequence[Axes] | np.ndarray | None


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.92")
    axes.set_axisbelow(True)


def panels(
    ax: Given, size: tuple[float, float], rows: int, columns: int, **shared: Any
) -> list[Axes]:
    """The caller's axes, or a grid of them in a new figure."""
    if ax is None:
        ax = Figure(size, layout="constrained").subplots(rows, columns, **shared)
    found = list(np.ravel(np.asarray(ax, object)))
    if not found or not all(isinstance(axes, Axes) for axes in found):
        raise TypeError(f"`ax` must be one or more matplotlib Axes, got {ax!r}.")
    return found


def require(found: list[Axes], fits: bool, needed: str) -> None:
    if not fits:
        raise ValueError(f"`ax` holds {len(found)} Axes. Pass {needed}.")


def figure_of(axes: Axes) -> Figure:
    figure: Figure = axes.figure.figure  # The first may be a subfigure.
    return figure
