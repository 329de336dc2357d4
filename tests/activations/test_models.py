"""Agreement with published models, which data/record_models.py ran in float64."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxact

_, *CASES = json.loads((Path(__file__).parent / "data/models.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["peer"])
def test_values_and_gradients(case, x64):
    fn = jaxact.get(case["name"], **case["params"])
    arrays = {name: np.array(v) for name, v in case["arrays"].items()}
    y, pull_back = jax.vjp(lambda arrays: fn(**arrays), arrays)
    (gradients,) = pull_back(np.array(case["cotangent"]))
    # The snakes of both models add 1e-9 to a divisor, which here is at least 0.25.
    # torch takes the slope of a sigmoid as s (1 - s), which is off by about 1e-16.
    relative, absolute = (1e-7, 1e-8) if case["name"] == "snake" else (1e-11, 1e-13)
    np.testing.assert_allclose(y, case["y"], relative)
    for name, expected in case["gradients"].items():
        np.testing.assert_allclose(gradients[name], expected, relative, absolute)
