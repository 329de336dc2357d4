"""The worst error of any activation in each dtype."""

import dataclasses
import functools
from collections.abc import Mapping

import jax.numpy as jnp
from jax.typing import DTypeLike
from rich.console import Console, RenderableType
from rich.progress import Progress
from rich.text import Text

from jaxact._core.naming import title
from jaxact._probe.run import DTYPES, DTypes, float_types
from jaxact._probe.scan import COUNTS, ERRORS, Accuracy, Scanner
from jaxact._probe.target import Target
from jaxact._render import Report, table

_LABELS = (
    *("value, ULP", "value, units", "slope, ULP", "slope, units"),
    *("NaN/inf values", "NaN/inf slopes", "lost slopes", "unverified"),
)


@dataclasses.dataclass(frozen=True, repr=False)
class Audit(Report):
    """What `audit` found. Index it with a dtype for that dtype's `Accuracy`."""

    name: str
    reference: str
    dtypes: Mapping[str, Accuracy]

    def __getitem__(self, dtype: DTypeLike) -> Accuracy:
        return self.dtypes[jnp.dtype(dtype).name]

    def __rich__(self) -> RenderableType:
        heading = f"{self.name} against {self.reference} in float64"
        result = table("", *self.dtypes, title=heading)
        columns = self.dtypes.values()
        result.add_row("inputs", *(f"{found.inputs:,}" for found in columns))
        for label, name in zip(_LABELS, ERRORS + COUNTS, strict=True):
            result.add_row(label, *(_cell(found, name) for found in columns))
        return result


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
) -> Audit:
    """Measure the worst error of an activation's value and slope in each dtype.

    It tries every finite 16-bit input, and about a million of float32.

    Args:
        fn: An elementwise JAX callable, or a registered name.
        reference: Another, which is run in float64 and differentiated for the true
            slope. The default is `fn` itself. That finds rounding and overflow, but not
            a wrong formula, a wrong custom slope, or a loss that float64 suffers too.
        dtypes: Any of float32, bfloat16 and float16.
        exhaustive: Try every finite float32, with a progress bar on stderr.

    >>> found = jaxact.audit(jnp.tanh, dtypes="bfloat16")["bfloat16"]
    >>> found.lost_slopes > 0, found.nonfinite_slopes
    (True, 0)
    """
    found = {}
    for dtype in float_types(dtypes):
        scanner = Scanner(fn, reference, dtype)
        if exhaustive and dtype == "float32":
            with Progress(console=Console(stderr=True), transient=True) as progress:
                task = progress.add_task("all of float32", total=2**32)
                found[dtype.name] = scanner.patterns(
                    0, 2**32, functools.partial(progress.advance, task)
                )
        else:
            found[dtype.name] = scanner.sample()
    return Audit(title(fn), "itself" if reference is None else title(reference), found)
