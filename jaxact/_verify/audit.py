"""The worst error of any activation in each dtype."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping

import jax.numpy as jnp
from jax.typing import DTypeLike
from rich.console import Console, Group, RenderableType
from rich.progress import Progress
from rich.text import Text

from jaxact._core.naming import title
from jaxact._probe.reference import Reference
from jaxact._probe.run import (
    ALL_DTYPES,
    DTYPES,
    EVERYWHERE,
    Domain,
    DTypes,
    ends,
    float_types,
)
from jaxact._probe.scan import COUNTS, ERRORS, Accuracy, Scanner
from jaxact._probe.target import Target
from jaxact._render import Report, table
from jaxact._verify.blame import Blame
from jaxact._verify.fault import Fault

_FAULTY = 8  # An error of more units than this is a fault, and gets traced to its line.
_LABELS = (
    *("value, ULP", "value, units", "slope, ULP", "slope, units"),
    *("NaN/inf values", "NaN/inf slopes", "lost slopes", "unverified"),
)


@dataclasses.dataclass(frozen=True, repr=False)
class Audit(Report):
    """What `audit` found. Index it with a dtype for that dtype's `Accuracy`.

    Attributes:
        name: What the function is called.
        reference: What it was compared with, in words.
        dtypes: The `Accuracy` in each dtype.
        exact: Whether the reference was an exact formula, for value and slope.
        faults: Where each non-finite result, lost slope or large error comes from.
    """

    name: str
    reference: str
    dtypes: Mapping[str, Accuracy]
    exact: bool = False
    faults: tuple[Fault, ...] = ()

    def __getitem__(self, dtype: DTypeLike) -> Accuracy:
        return self.dtypes[jnp.dtype(dtype).name]

    def __rich__(self) -> RenderableType:
        heading = Text(f"{self.name} against {self.reference}", "bold")
        result = table("", *self.dtypes)
        columns = self.dtypes.values()
        result.add_row("inputs", *(f"{found.inputs:,}" for found in columns))
        for label, name in zip(_LABELS, ERRORS + COUNTS, strict=True):
            result.add_row(label, *(_cell(found, name) for found in columns))
        return Group(heading, result, *_by_cause(self.faults))


def _by_cause(faults: tuple[Fault, ...]) -> Iterator[Text]:
    """A paragraph for each operation at fault, with all that it does."""
    for place in dict.fromkeys(fault.place for fault in faults):
        here = [fault for fault in faults if fault.place == place]
        lines = ["", max((fault.cause for fault in here), key=len)]
        for symptom in dict.fromkeys(fault.symptom for fault in here):
            at = (f"{f.dtype} at {f.x:.5g}" for f in here if f.symptom == symptom)
            lines.append(f"  {symptom}: {', '.join(at)}")
        yield Text("\n".join(lines))


def _cell(found: Accuracy, name: str) -> Text:
    if name in ERRORS:
        error, x, *_ = getattr(found, name)
        return Text(f"{error:.3g} at {x:.5g}" if error else "0")
    if count := getattr(found, name):
        return Text(f"{count:,} from {found.witnesses[name]:.3g}", "red")
    return Text("0")


def audit(
    fn: Target,
    reference: Target | None = None,
    *,
    dtypes: DTypes = DTYPES,
    exhaustive: bool = False,
    domain: Domain = EVERYWHERE,
    surrogate: bool | Target | None = None,
) -> Audit:
    """Measure the worst error of an activation's value and slope in each dtype.

    It tries every finite 16-bit input, about a million of float32, and 65,000 of
    float64. Each result is compared with the true value and the true derivative of the
    function's formula, and each fault is traced to the line that causes it.

    Args:
        fn: An elementwise JAX callable, or a registered name.
        reference: Another, whose formula is the true one. Only that finds a mistake in
            the formula itself.
        dtypes: Any of float64, float32, bfloat16 and float16.
        exhaustive: Try every finite float32, with a progress bar on stderr.
        domain: The least and the greatest input to try.
        surrogate: Declares a slope that is not the derivative, on purpose. With True it
            is compared with itself in float64, and with a function g it is compared
            with g's derivative. The default is True only for `step` with a surrogate.

    >>> report = jaxact.audit(jnp.tanh, dtypes="bfloat16")
    >>> report["bfloat16"].lost_slopes, report.faults[0].kind
    (892, 'cancellation')
    """
    kinds, domain = float_types(dtypes, ALL_DTYPES), ends("domain", domain)
    truth = Reference(fn, reference, surrogate)
    found: dict[str, Accuracy] = {}
    faults: list[Fault] = []
    for dtype in kinds:
        scanner = Scanner(fn, truth, dtype, domain)
        accuracy = (
            _exhaust(scanner) if exhaustive and dtype == "float32" else scanner.sample()
        )
        if not accuracy.inputs:
            raise ValueError(f"No finite {dtype} lies in `domain`, {domain}. Widen it.")
        blame = Blame(fn, truth, dtype, not scanner.cotangents)
        faults += (blame.fault(*symptom) for symptom in _symptoms(accuracy))
        found[dtype.name] = accuracy
    return Audit(title(fn), truth.name, found, truth.is_exact, tuple(faults))


def _exhaust(scanner: Scanner) -> Accuracy:
    scanner.prime()
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("all of float32", total=2**32)
        return scanner.patterns(0, 2**32, functools.partial(progress.advance, task))


def _symptoms(found: Accuracy) -> Iterator[tuple[str, int, float]]:
    """Each fault in words, with the derivative's order and an input that has it."""
    for order, what in enumerate(("value", "slope")):
        worst = getattr(found, f"{what}_units")
        if worst.error > _FAULTY and math.isfinite(worst.actual):
            yield f"inaccurate {what}", order, worst.x
        if (x := found.witnesses.get(f"nonfinite_{what}s")) is not None:
            yield f"non-finite {what}", order, x
    if found.lost_slopes:
        yield "lost slope", 1, found.witnesses["lost_slopes"]
