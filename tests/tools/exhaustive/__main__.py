"""Audit the value and slope of each elementwise activation on every float32 input.

Results go to results.json beside this file. An interrupted run resumes, and a function
is audited again only once its results have changed.
"""

import argparse
import hashlib
import json
import os

import jax
import numpy as np
from rich.progress import Progress

from jaxact._probe.run import derivative
from jaxact._probe.scan import Accuracy, Scanner
from jaxact._probe.ulp import sweep
from jaxact._render import plain
from tests.support.catalogue import ELEMENTWISE
from tests.tools.exhaustive import RESULTS, load

STRIDE = 2**26  # Bit patterns between saves.


def fingerprint(record):
    """A hash of a million values and slopes, which any change to a kernel will move."""
    run = jax.jit(lambda x: (record(x), derivative(record)(x)))
    return hashlib.sha256(np.stack(run(sweep("float32", 2**20)))).hexdigest()[:16]


def save(label, entry):
    """The other rows are read anew: other processes may be auditing those."""
    results = sorted((load() | {label: entry}).items())
    rows = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in results)
    draft = RESULTS.with_suffix(f".{os.getpid()}")
    draft.write_text("{" + ",\n".join(rows) + "}\n")
    draft.replace(RESULTS)


def run(record, progress):
    header = {"fingerprint": fingerprint(record), "jax": jax.__version__}
    entry = load().get(record.label, {})
    if not header.items() <= entry.items():
        entry = {"patterns": 0, "found": plain(Accuracy())}
    found = Accuracy.from_dict(entry["found"])
    scanner = Scanner(record, None, "float32")
    starts = range(entry["patterns"], 2**32, STRIDE)
    for start in progress.track(starts, description=record.label):
        found += scanner.patterns(start, start + STRIDE)
        done = {"patterns": start + STRIDE, "found": plain(found)}
        save(record.label, header | done)
    value = found.value_units if record.claims.value_in_units else found.value_ulp
    print(
        f"{record.label}: value {value.error:.2f}, slope {found.slope_units.error:.2f}"
    )


def main():
    parser = argparse.ArgumentParser(
        "python -m tests.tools.exhaustive", description=__doc__
    )
    parser.add_argument("names", nargs="*", help="only these functions")
    names = parser.parse_args().names
    with Progress() as progress:
        for record in ELEMENTWISE:
            if record.name in names or not names:
                run(record, progress)


main()
