"""Lay out one description as a card, and several as a table."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Group, RenderableType
from rich.text import Text

from jaxact._analysis._render import table

if TYPE_CHECKING:
    from jaxact._analysis.describe import Cost, Description

_SATURATION = {
    (False, False): "no",
    (True, False): "left",
    (False, True): "right",
    (True, True): "both",
}


def _some(items: Sequence[str]) -> str:
    """The items in a row, or only the middle ones of a long row."""
    if len(items) <= 6:
        return ", ".join(items)
    middle = items[len(items) // 2 - 2 :][:4]
    return f"..., {', '.join(middle)}, ... ({len(items):,} in all)"


def breaks(jumps: Sequence[float], kinks: Sequence[float]) -> str | None:
    """The jumps and kinks in words; None if there are none."""
    parts = [
        f"{kind}{'s' * (len(places) > 1)} at {_some([f'{x:.7g}' for x in places])}"
        for kind, places in (("jump", jumps), ("kink", kinks))
        if places
    ]
    return "; ".join(parts) or None


def operations(cost: "Cost") -> str:
    """The cost in words."""
    return f"{cost.flops:g} arithmetic and {cost.transcendentals:g} transcendental ops"


def _interval(ends: tuple[float, float], digits: int = 7) -> str:
    return f"{ends[0]:.{digits}g} .. {ends[1]:.{digits}g}"


def _verdict(holds: bool) -> Text:
    return Text("yes", "green") if holds else Text("no", "red")


def card(d: "Description") -> RenderableType:
    """The five textbook ideals with their evidence, and then the other properties."""
    why = d.witnesses
    slopes = f"the slope tends to {d.slopes[0]:.4g} at -inf, {d.slopes[1]:.4g} at +inf"
    mean = f"the mean under N(0, 1) is {d.mean:z.6f}"
    ideals = {
        "non-linear": (not d.linear, why.get("linear", "a straight line")),
        "differentiable": (
            d.differentiable,
            why.get("differentiable", "no kink or jump"),
        ),
        "cheap": (d.cheap, operations(d.cost)),
        "zero-centered": (d.zero_centered, why.get("zero_centered", mean)),
        "non-saturating": (d.non_saturating, slopes.replace("nan", "no limit")),
    }
    others = {
        "monotonic": (d.monotonic, why.get("monotonic", "")),
        "symmetric": (d.symmetry is not None, d.symmetry or why["symmetry"]),
        "self-normalizing": (d.self_normalizing, why.get("self_normalizing", "")),
    }
    zones = _some([_interval(zone) for zone in d.dead_zones])
    figures = {
        "range": _interval(d.range),
        "dead zones": f"{zones}, with {d.dead_mass:.1%} of N(0, 1)"
        if zones
        else "none",
        "gain": f"{d.gain:.6g}",
    }
    score = sum(holds for holds, _ in ideals.values())
    result = table("", "", "", title=f"{d.name} meets {score} of the 5 textbook ideals")
    for verdicts in ideals, others:
        for name, (holds, evidence) in verdicts.items():
            result.add_row(name, _verdict(holds), Text(evidence))
        result.add_row()
    for name, figure in figures.items():
        result.add_row(name, "", figure)
    result.columns[2].max_width = 57
    return result


def comparison(descriptions: Sequence["Description"]) -> RenderableType:
    """One row for each function, narrow enough for a terminal."""
    result = table(
        *("", "range", "mono-\ntonic", "smooth", "mean", "satu-\nrates", "dead"),
        *("gain", "self-\nnorm.", "ops"),
    )
    result.padding = (0, 0, 0, 0)
    for column in 4, 6, 7, 9:
        result.columns[column].justify = "right"
    for d in descriptions:
        rough = "jump" if d.jumps else "kink" if d.kinks else None
        flops, transcendentals = d.cost
        result.add_row(
            Text(d.name, "bold"),
            _interval(d.range, 3),
            _verdict(d.monotonic),
            Text(rough, "red")
            if rough
            else Text("linear" if d.linear else "yes", "green"),
            Text(f"{d.mean:z.2f}", "green" if d.zero_centered else "red"),
            Text(
                _SATURATION[d.saturates_left, d.saturates_right],
                "green" if d.non_saturating else "red",
            ),
            f"{d.dead_mass:.0%}",
            f"{d.gain:.2f}",
            _verdict(d.self_normalizing),
            Text(
                f"{flops:g}" + (f"+{transcendentals:g}t" if transcendentals else ""),
                "green" if d.cheap else "red",
            ),
        )
    legend = (
        "mean, dead (slope exactly 0) and gain are for inputs from N(0, 1).\n"
        "ops: XLA's count for one value; t marks calls such as exp and tanh."
    )
    return Group(result, Text(legend, "dim"))
