"""The worst error of any activation in each dtype."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping

import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from rich.console import Console, Group, RenderableType
from rich.progress import Progress
from rich.text import Text

from jaxact._core.naming import title
from jaxact._probe.budget import SECONDS, Budget
from jaxact._probe.reference import Reference
from jaxact._probe.run import (
    ALL_DTYPES,
    DTYPES,
    EIGHT_BITS,
    EVERYWHERE,
    Domain,
    DTypes,
    ends,
    float_types,
)
from jaxact._probe.scan import COUNTS, ERRORS, ORDERS, Accuracy, Scanner, Worst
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
        out_of_time: The dtypes in which `seconds` ran out, and left inputs unverified.
    """

    name: str
    reference: str
    dtypes: Mapping[str, Accuracy]
    exact: bool = False
    faults: tuple[Fault, ...] = ()
    out_of_time: tuple[str, ...] = ()

    def __getitem__(self, dtype: DTypeLike) -> Accuracy:
        return self.dtypes[jnp.dtype(dtype).name]

    def __rich__(self) -> RenderableType:
        heading = Text(f"{self.name} against {self.reference}", "bold")
        result = table("", *self.dtypes)
        columns = self.dtypes.values()
        result.add_row("inputs", *(f"{found.inputs:,}" for found in columns))
        for label, name in zip(_LABELS, ERRORS + COUNTS, strict=True):
            result.add_row(label, *(_cell(found, name) for found in columns))
        parts: list[RenderableType] = [heading, result, *_by_cause(self.faults)]
        if self.out_of_time:
            late = ", ".join(self.out_of_time)
            note = f"Time ran out in {late}. To verify more inputs, raise `seconds`."
            parts.append(Text(f"\n{note}", "yellow"))
        return Group(*parts)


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
    if "slope" in name and math.isnan(found.slope_ulp.error):
        return Text("not measured")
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
    seconds: float = SECONDS,
) -> Audit:
    """Measure the worst error of an activation's value and slope in each dtype.

    It tries every finite input of up to 16 bits, about a million of float32, and 65,000
    of float64. Each result is compared with the true value and the true derivative of
    the function's formula, and each fault is traced to the line that causes it.

    Args:
        fn: An elementwise JAX callable, or a registered name.
        reference: Another, whose formula is the true one. Only that finds a mistake in
            the formula itself. With a reference, either of the two may be a function of
            NumPy arrays that JAX cannot trace, and then only values are measured.
        dtypes: Any of float64, float32, bfloat16, float16, float8_e4m3fn and
            float8_e5m2.
        exhaustive: Try every finite float32, with a progress bar on stderr and with no
            limit of time.
        domain: The least and the greatest input to try.
        surrogate: Declares a slope that is not the derivative, on purpose. With True it
            is compared with itself in float64, and with a function g it is compared
            with g's derivative. The default is True only for `step` with a surrogate.
        seconds: The most processor time to spend on exact arithmetic. The inputs that
            are left then count as unverified.

    >>> report = jaxact.audit(jnp.tanh, dtypes="bfloat16")
    >>> report["bfloat16"].lost_slopes, report.faults[0].kind
    (892, 'cancellation')
    """
    kinds = float_types(dtypes, ALL_DTYPES + EIGHT_BITS)
    domain = ends("domain", domain)
    if not seconds > 0:
        raise ValueError(f"`seconds` must be above 0, got {seconds!r}.")
    found: dict[str, Accuracy] = {}
    faults: list[Fault] = []
    out_of_time: list[str] = []
    for done, dtype in enumerate(kinds):
        is_exhaustive = exhaustive and dtype == "float32"
        share = seconds / (len(kinds) - done)  # What it leaves goes to the others.
        budget = Budget(math.inf if is_exhaustive else share)
        truth = Reference(fn, reference, surrogate, dtype, budget)
        scanner = Scanner(fn, truth, dtype, domain)
        accuracy = _exhaust(scanner) if is_exhaustive else scanner.sample()
        if not accuracy.inputs:
            raise ValueError(f"No finite {dtype} lies in `domain`, {domain}. Widen it.")
        if not scanner.has_slope:
            unmeasured = Worst(math.nan)
            accuracy = dataclasses.replace(
                accuracy, slope_ulp=unmeasured, slope_units=unmeasured
            )
        if budget.has_run_out:
            out_of_time.append(dtype.name)
        if math.isfinite(budget.left):
            seconds -= share - max(budget.left, 0)
        blame = Blame(fn, truth, dtype, scanner.cotangents)
        for symptom, order, x in _symptoms(accuracy, dtype):
            untraced = Fault(dtype.name, symptom, x, cure="JAX cannot trace it.")
            faults.append(
                blame.fault(symptom, order, x) if scanner.is_traced else untraced
            )
        found[dtype.name] = accuracy
    return Audit(
        title(fn), truth.name, found, truth.is_exact, tuple(faults), tuple(out_of_time)
    )


def _exhaust(scanner: Scanner) -> Accuracy:
    with Progress(console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task("all of float32", total=2**32)
        scanner.prime()
        return scanner.patterns(0, 2**32, functools.partial(progress.advance, task))


def _symptoms(found: Accuracy, dtype: np.dtype) -> Iterator[tuple[str, int, float]]:
    """Each fault in words, with the derivative's order and an input that has it."""
    # In 8 bits, a result of 0 in place of the true one may be only 4 ULP off.
    faulty = min(_FAULTY, 0.5 / float(jnp.finfo(dtype).eps))
    for order, what in enumerate(ORDERS):
        worst = getattr(found, f"{what}_units")
        if worst.error > faulty and math.isfinite(worst.actual):
            yield f"inaccurate {what}", order, worst.x
        if (x := found.witnesses.get(f"nonfinite_{what}s")) is not None:
            yield f"non-finite {what}", order, x
    if found.lost_slopes:
        yield "lost slope", 1, found.witnesses["lost_slopes"]
