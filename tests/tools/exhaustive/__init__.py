"""The audit of every float32 input, and its recorded results."""

import json
from pathlib import Path

RESULTS = Path(__file__).with_name("results.json")


def load():
    return json.loads(RESULTS.read_text())


def worst(record, found):
    """The worst value and the worst slope, each in the unit of its bound."""
    value = "value_units" if record.claims.value_in_units else "value_ulp"
    return found[value], found["slope_units"]
