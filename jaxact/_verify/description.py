"""What `describe` returns, as a card for one function or a table for several."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from jaxact import meanfield
from jaxact._probe.shape import Interval, Symmetry
from jaxact._render import Report, table
from jaxact._verify.cost import Cost


@dataclasses.dataclass(frozen=True, repr=False)
class Description(Report):
    """What `describe` measured. The manual defines each property.

    Attributes:
        name: What the function is called.
        range: The infimum and the supremum.
        limits: The limits of the value at -inf and +inf; NaN where there is none.
        slopes: The same for the slope.
        monotonic: It never falls, or never rises.
        linear: It is a straight line.
        symmetry: "odd", "even" or None.
        kinks: Where the slope is discontinuous and the value is not.
        jumps: Where the value is discontinuous.
        differentiable: It has no kink and no jump.
        mean: The mean of its output under N(0, 1); NaN if that diverges.
        zero_centered: That mean is within 1% of a standard deviation of 0.
        saturates_left: The slope tends to 0 at -inf.
        saturates_right: The slope tends to 0 at +inf.
        non_saturating: It keeps a slope on at least one side.
        dead_zones: The intervals on which the slope is exactly 0.
        dead_mass: Their probability under N(0, 1).
        gain: `meanfield.gain`; NaN if there is none.
        fixed_point: `meanfield.fixed_point`; None if there is none.
        self_normalizing: That point attracts, and is near mean 0 and variance 1.
        cost: The operations that its definition takes for one value.
        cheap: They are at most 16, none of them transcendental.
        witnesses: The evidence for each verdict that is False or None, by its name.
        sampled: The names of those fields on its shape that rest on samples.
    """

    name: str
    range: Interval
    limits: tuple[float, float]
    slopes: tuple[float, float]
    monotonic: bool
    linear: bool
    symmetry: Symmetry | None
    kinks: tuple[float, ...]
    jumps: tuple[float, ...]
    differentiable: bool
    mean: float
    zero_centered: bool
    saturates_left: bool
    saturates_right: bool
    non_saturating: bool
    dead_zones: tuple[Interval, ...]
    dead_mass: float
    gain: float
    fixed_point: meanfield.FixedPoint | None = dataclasses.field(compare=False)
    self_normalizing: bool
    cost: Cost
    cheap: bool
    witnesses: Mapping[str, str] = dataclasses.field(hash=False)
    sampled: tuple[str, ...] = ()

    def __rich__(self) -> RenderableType:
        return _card(self)


@dataclasses.dataclass(frozen=True, repr=False)
class Comparison(Report):
    """Several descriptions, shown as one table. Index it by position or by name."""

    descriptions: tuple[Description, ...]

    def __iter__(self) -> Iterator[Description]:
        return iter(self.descriptions)

    def __len__(self) -> int:
        return len(self.descriptions)

    def __getitem__(self, key: int | str) -> Description:
        if isinstance(key, str):
            return {d.name: d for d in self}[key]
        return self.descriptions[key]

    def __rich__(self) -> RenderableType:
        return _comparison(self.descriptions)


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


def operations(cost: Cost) -> str:
    """The cost in words."""
    return f"{cost.flops:g} arithmetic and {cost.transcendentals:g} transcendental ops"


def _interval(ends: tuple[float, float], digits: int = 7) -> str:
    return f"{ends[0]:.{digits}g} .. {ends[1]:.{digits}g}"


def _verdict(holds: bool) -> Text:
    return Text("yes", "green") if holds else Text("no", "red")


def _card(d: Description) -> RenderableType:
    """The five textbook ideals with their evidence, and then the other properties."""
    why = d.witnesses

    def marked(text: str, field: str) -> str:
        return f"{text} (sampled)".strip() if field in d.sampled else text

    slopes = f"the slope tends to {d.slopes[0]:.4g} at -inf, {d.slopes[1]:.4g} at +inf"
    mean = f"the mean under N(0, 1) is {d.mean:z.6f}"
    ideals = {
        "non-linear": (
            not d.linear,
            marked(why.get("linear", "a straight line"), "linear"),
        ),
        "differentiable": (
            d.differentiable,
            marked(why.get("differentiable", "no kink or jump"), "kinks"),
        ),
        "cheap": (d.cheap, operations(d.cost)),
        "zero-centered": (d.zero_centered, why.get("zero_centered", mean)),
        "non-saturating": (
            d.non_saturating,
            marked(slopes.replace("nan", "no limit"), "slopes"),
        ),
    }
    others = {
        "monotonic": (d.monotonic, marked(why.get("monotonic", ""), "monotonic")),
        "symmetric": (
            d.symmetry is not None,
            marked(d.symmetry or why["symmetry"], "symmetry"),
        ),
        "self-normalizing": (d.self_normalizing, why.get("self_normalizing", "")),
    }
    zones = _some([_interval(zone) for zone in d.dead_zones])
    dead = f"{zones}, with {d.dead_mass:.1%} of N(0, 1)" if zones else "none"
    figures = {
        "range": marked(_interval(d.range), "range"),
        "dead zones": marked(dead, "dead_zones"),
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


def _comparison(descriptions: Sequence[Description]) -> RenderableType:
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
        smooth = rough or ("linear" if d.linear else "yes")
        mark = dict.fromkeys(d.sampled, "~")
        flops, transcendentals = d.cost
        result.add_row(
            Text(d.name, "bold"),
            _interval(d.range, 3) + mark.get("range", ""),
            _verdict(d.monotonic),
            Text(smooth + mark.get("kinks", ""), "red" if rough else "green"),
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
        "ops: the definition's count for one value; t marks calls such as exp.\n"
        "~ marks a sampled figure. Monotonic, saturates and dead may be sampled too."
    )
    return Group(result, Text(legend, "dim"))
