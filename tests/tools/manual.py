"""Write the tables of docs/activations.md: `python -m tests.tools.manual`."""

import inspect
import math
import re
from pathlib import Path

from jaxact._activations import DEFINITIONS, RECORDS

PAGE = Path(__file__).parents[2] / "docs/activations.md"


def call(record):
    """The signature without annotations, with the record's own flags."""
    parameters = []
    for name, p in inspect.signature(record.func).parameters.items():
        default = record.keywords.get(name) if type(p.default) is bool else None
        default = p.default if default is None else default
        default = float(f"{default:.6g}") if type(default) is float else default
        parameters.append(p.replace(annotation=p.empty, default=default))
    aliases = [n for n, d in DEFINITIONS.items() if d.name == record.name != n]
    also = "".join(f", `{alias}`" for alias in aliases)
    return f"`{record.name}{inspect.Signature(parameters)}`{also}"


def number(value):
    return f"{value:.4g}".replace("-", "−").replace("inf", "∞")


def elementwise_cells(record):
    claims = record.claims
    setting = ", ".join(
        f"{name} = {number(value)}"
        for name, value in record.keywords.items()
        if name in record.definition.parameters
    )
    low, high = claims.domain
    span = f" for inputs from {number(low)} to {number(high)}"
    span *= math.isfinite(low) or math.isfinite(high)
    span += f" at {setting}" * bool(setting)
    breaks = sorted({**claims.jumps, **claims.kinks}.items())
    return (
        " to ".join(map(number, claims.range)) + span,
        ", ".join(f"{number(slope)} at {number(at)}" for at, slope in breaks),
        ", ".join(map(number, claims.bounds)) + "†" * claims.value_in_units,
    )


def table(kind):
    extra = ("range", "slope at a break", "bounds") if kind == "elementwise" else ()
    rows = [("call", "definition", *extra), ("---",) * (2 + len(extra))]
    for record in sorted((r for r in RECORDS if r.kind == kind), key=lambda r: r.label):
        cells = elementwise_cells(record) if extra else ()
        rows.append((call(record), record.claims.formula.replace("|", r"\|"), *cells))
    return "".join(f"| {' | '.join(row)} |\n" for row in rows) + "\n"


def updated():
    """The page, with the table after each `<!-- kind -->` rewritten."""
    pattern = r"(<!-- (\w+) -->\n\n)(\|.*\n)*\n?"
    page = PAGE.read_text("utf-8")
    return re.sub(pattern, lambda match: match[1] + table(match[2]), page)


if __name__ == "__main__":
    PAGE.write_text(updated(), "utf-8")
