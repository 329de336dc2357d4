"""The subcommands. Each imports what it needs only when it runs.

Its arguments hold the `functions` that the `targets` name, and the loaded `reference`.
"""

import importlib
import inspect
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from rich.text import Text

import jaxact
from jaxact._cli.targets import SEE_TRACEBACK

FAILED, MISUSED, UNDECIDED = 1, 2, 3


class Output(NamedTuple):
    """What to print with --json and without it, and the exit status."""

    data: Any
    shown: Sequence[Any]
    status: int = 0


def _given(args: Namespace, *names: str) -> dict[str, Any]:
    """The options that were given."""
    return {n: value for n in names if (value := getattr(args, n)) is not None}


def list_(args: Namespace) -> Output:
    """List the activations."""
    from jaxact._activations import DEFINITIONS, RECORDS
    from jaxact._render import table

    shown, rows = table("name", "kind", "formula"), []
    for r in sorted(RECORDS, key=lambda record: record.name):
        aliases = [n for n, d in DEFINITIONS.items() if d.name == r.name != n]
        formula = r.claims.formula
        shown.add_row(Text(", ".join([r.label, *aliases])), r.kind, Text(formula))
        row = {"name": r.name, "params": r.keywords, "aliases": aliases}
        rows.append(row | {"kind": r.kind, "formula": formula})
    return Output(rows, [shown])


def describe(args: Namespace) -> Output:
    """Measure the properties of one activation, or compare several."""
    found = jaxact.describe(*args.functions)
    each: Any = [found] if len(args.targets) == 1 else found
    return Output([description.to_dict() for description in each], [found])


def audit(args: Namespace) -> Output:
    """Find the worst error of value and slope in each dtype."""
    names = "reference", "dtypes", "exhaustive", "domain", "surrogate", "seconds"
    options = _given(args, *names)
    found = [jaxact.audit(fn, **options) for fn in args.functions]
    return Output([report.to_dict() for report in found], found)


def check(args: Namespace) -> Output:
    """Look for faults, and exit with status 1 if there is one."""
    from jax.errors import JAXIndexError, JAXTypeError

    from jaxact.testing import check_activation

    options = _given(args, "dtypes", "domain", "surrogate")
    options["params"] = {name: pair for name, *pair in args.param or ()}
    results, lines = [], []
    for target, fn in zip(args.targets, args.functions, strict=True):
        try:
            check_activation(fn, **options)
        except AssertionError as error:
            # That it cannot be traced is a finding. Any other error is its own.
            if not isinstance(
                cause := error.__cause__, JAXTypeError | JAXIndexError | None
            ):
                raise ValueError(
                    f"{target} raised {cause!r}. {SEE_TRACEBACK}"
                ) from cause
            results.append({"target": target, "passed": False, "fault": str(error)})
            lines.append(Text.assemble(("FAIL ", "red"), str(error)))
        else:
            results.append({"target": target, "passed": True, "fault": None})
            lines.append(Text.assemble(("ok   ", "green"), target))
    passed = all(result["passed"] for result in results)
    return Output(results, [Text("\n").join(lines)], 0 if passed else FAILED)


def prove(args: Namespace) -> Output:
    """Prove a range, monotonicity or a Lipschitz constant, or refute it."""
    if not (claims := _given(args, "range", "monotonic", "lipschitz")):
        raise ValueError(
            "Give a claim: --range, --monotonic, --decreasing or --lipschitz."
        )
    options = claims | _given(args, "domain", "work")
    found = [
        jaxact.prove(fn, dtype=dtype, **options)
        for fn in args.functions
        for dtype in args.dtypes or [None]
    ]
    is_refuted = any(proof.verdict == "refuted" for proof in found)
    status = FAILED if is_refuted else 0 if all(found) else UNDECIDED
    return Output([proof.to_dict() for proof in found], found, status)


def plot(args: Namespace) -> Output:
    """Draw value and slope, error against input, or variance by depth."""
    draw = getattr(importlib.import_module("jaxact.plot"), args.kind)
    options = _given(args, "reference", "dtype", "span", "layers", "overlay")
    for name in options.keys() - inspect.signature(draw).parameters.keys():
        raise ValueError(
            f"--{name} does not apply to --kind {args.kind}. Leave it out."
        )
    suffix = Path(args.output).suffix.removeprefix(".")
    path = args.output if suffix else f"{args.output.rstrip('.')}.png"
    draw(*args.functions, **options).savefig(path, dpi=120)
    return Output({"output": path}, [Text(f"wrote {path}")])
