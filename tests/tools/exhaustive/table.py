"""Print the tables of docs/accuracy.md: `python -m tests.tools.exhaustive.table`."""

import jax
import numpy as np

import jaxact
from jaxact._probe.ulp import sweep
from tests.support import measure
from tests.support.catalogue import ELEMENTWISE, inside
from tests.tools import exhaustive
from tests.tools.benchmarks.timing import print_header, print_row

RECORDS = sorted(ELEMENTWISE, key=lambda record: record.label)


def figures(errors):
    return ", ".join(f"{np.max(e):.2f}" for e in errors)


def ours():
    print_header(
        "function", "float32", "float32, portable", "float64", "bfloat16", "float16"
    )
    for record in RECORDS:
        audits = (exhaustive.load(f)[record.label]["found"] for f in exhaustive.FORMS)
        every, portable = (
            [worst["error"] for worst in exhaustive.worst(record, found)]
            for found in audits
        )
        second = measure.against_float64(record, sweep("float32", 2**22))[2]
        x = np.setdiff1d(sweep("float64", 4000), list(record.claims.seams))
        double, _ = measure.against_mpmath(record, inside(record, x))
        narrow = [
            figures(measure.against_float64(record, sweep(dtype))[:2])
            for dtype in ("bfloat16", "float16")
        ]
        print_row(
            f"`{record.label}`",
            figures([*every, second]),
            figures(portable),
            figures(double),
            *narrow,
        )


def theirs():
    print_header("`jax.nn`", "float32", "bfloat16", "float16")
    for record in (r for r in RECORDS if hasattr(jax.nn, r.name)):

        def peer(x, record=record):
            return getattr(jax.nn, record.name)(x, **record.keywords)

        cells = []
        for dtype, found in jaxact.audit(peer, record).to_dict()["dtypes"].items():
            plain = found["value_ulp"], found["slope_ulp"]
            pair = exhaustive.worst(record, found) if dtype == "float32" else plain
            cells.append(", ".join(f"{worst['error']:.3g}" for worst in pair))
        print_row(f"`{record.label}`", *cells)


if __name__ == "__main__":
    with jax.enable_x64(True):
        ours()
    theirs()
