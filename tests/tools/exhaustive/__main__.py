"""Audit the value and slope of each elementwise activation on every float32 input.

Results go to one file for each form, beside this one. An interrupted run resumes, and a
function is audited again only once its kernel has changed.
"""

import argparse
import itertools
import json

import jax
import numpy as np
from rich.progress import Progress

from jaxact._probe.pieces import CHUNK
from jaxact._probe.reference import Reference
from jaxact._probe.run import value_and_slope
from jaxact._probe.scan import Accuracy, Scanner
from jaxact._render import plain
from tests.support.catalogue import ELEMENTWISE
from tests.tools.exhaustive import FORMS, fingerprint, load, path

STRIDE = 2**26  # Bit patterns between saves.


def save(form, label, entry):
    results = sorted((load(form) | {label: entry}).items())
    rows = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in results)
    draft = path(form).with_suffix(".draft")
    draft.write_text("{" + ",\n".join(rows) + "}\n")
    draft.replace(path(form))


def audit(record, scanner, start, stop):
    """Measure at these bit patterns. Outside a domain, only NaN is right."""
    low, high = record.claims.domain
    if np.isinf([low, high]).all():
        return scanner.patterns(start, stop)
    x = np.arange(start, stop, dtype=np.uint32).view(np.float32)
    x = x[np.isfinite(x)]
    # A subnormal counts as 0, and 0 may be an end, where the value is a limit.
    counted = np.where(abs(x) < np.finfo(x.dtype).tiny, 0, x)
    within = (low < counted) & (counted < high)
    inner, outer, counted = x[within], x[~within], counted[~within]
    found = jax.jit(value_and_slope, static_argnums=0)(record, outer)
    for y, ends in zip(
        found, (record.claims.limits, record.claims.slopes), strict=True
    ):
        expected = np.select(
            [counted == low, counted == high], np.float32(ends), np.nan
        )
        if not np.array_equal(y, expected, equal_nan=True):
            raise SystemExit(
                f"{record.label} is wrong at an end of its domain, or beyond."
            )
    parts = (inner[i : i + CHUNK] for i in range(0, inner.size, CHUNK))
    return scanner.scan(parts) + Accuracy(inputs=outer.size)


def run(record, form, progress):
    header = {"fingerprint": fingerprint(record, form), "jax": jax.__version__}
    entry = load(form).get(record.label, {})
    if not header.items() <= entry.items():
        entry = {"patterns": 0, "found": plain(Accuracy())}
    found = Accuracy.from_dict(entry["found"])
    with FORMS[form]():
        scanner = Scanner(record, Reference(record), "float32")
        if starts := range(entry["patterns"], 2**32, STRIDE):
            scanner.prime()
        for start in progress.track(starts, description=f"{record.label}, {form}"):
            found += audit(record, scanner, start, start + STRIDE)
            done = {"patterns": start + STRIDE, "found": plain(found)}
            save(form, record.label, header | done)
    value = found.value_units if record.claims.value_in_units else found.value_ulp
    slope = found.slope_units
    print(f"{record.label}, {form}: value {value.error:.2f}, slope {slope.error:.2f}")


def main():
    parser = argparse.ArgumentParser(
        "python -m tests.tools.exhaustive", description=__doc__
    )
    parser.add_argument("names", nargs="*", help="only these functions")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    args = parser.parse_args()
    records = [r for r in ELEMENTWISE if r.name in args.names or not args.names]
    with Progress() as progress:
        for record, form in itertools.product(records, args.forms):
            run(record, form, progress)


main()
