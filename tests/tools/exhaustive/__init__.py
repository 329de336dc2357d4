"""The audit of every float32 input, and its recorded results."""

import contextlib
import functools
import hashlib
import json
from pathlib import Path

import numpy as np

import jaxact
from jaxact._jaxpr import programs
from jaxact._probe.run import value_and_slope
from jaxact._probe.ulp import sweep

FORMS = {"cpu": contextlib.nullcontext, "portable": jaxact.portable}
# XLA's own forms of these differ between releases.
_BY_NUMPY = {"exp": np.exp, "div": np.divide, "log": np.log, "sin": np.sin}


def path(form):
    return Path(__file__).with_name(f"{form}.json")


def load(form):
    return json.loads(path(form).read_text())


def worst(record, found):
    """The worst value and the worst slope, each in the unit of its bound."""
    value = "value_units" if record.claims.value_in_units else "value_ulp"
    return found[value], found["slope_units"]


def fingerprint(record, form):
    """A hash of the kernel's constants and results, which any change to it will move.

    The operations run one at a time, and so round alike on every machine and release.
    """
    x = sweep("float32", 2**16)
    with FORMS[form]():
        jaxpr = programs.trace(functools.partial(value_and_slope, record), x)
    constants = set()

    def one_at_a_time(eqn, operands):
        constants.update(abs(float(np.float32(v))) for v in operands if not np.ndim(v))
        if (exact := _BY_NUMPY.get(programs.kind(eqn))) is None:
            return programs.bind(eqn, operands)
        with np.errstate(all="ignore"):
            return [np.float32(exact(*(np.float64(np.float32(v)) for v in operands)))]

    rule = programs.inlining(one_at_a_time)
    results = np.stack(programs.evaluate(jaxpr, [*jaxpr.consts, x], rule)) + 0.0
    results[np.isnan(results)] = np.nan  # Its sign differs between machines.
    listed = sorted(c for c in constants if c > 0 and c != 1)
    return hashlib.sha256(results.tobytes() + str(listed).encode()).hexdigest()[:16]
