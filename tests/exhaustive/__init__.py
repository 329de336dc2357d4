"""The audit of every float32 input, and its recorded results."""

import json
from pathlib import Path

RESULTS = Path(__file__).with_name("results.json")


def load():
    return json.loads(RESULTS.read_text())
