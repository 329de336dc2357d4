"""The SmolLM2 example, against what record_smollm.py took from hooks in torch."""

import json
import os

import numpy as np
import pretrained_smollm
import pytest

import jaxact
from tests.diagnose import record_smollm as record

pytestmark = pytest.mark.usefixtures("standard_promotion")
RECORDED = json.loads(record.RECORDING.read_text())


def assert_recorded(report, name):
    figures = [[getattr(row, f) for f in record.FIELDS] for row in report.layers]
    np.testing.assert_allclose(figures, RECORDED[name], rtol=1e-4, atol=1e-6)
    assert {(row.activation, row.masked) for row in report.layers} == {("swiglu", True)}


@pytest.mark.slow
def test_a_tiny_model():
    inputs = record.TINY, record.tiny_weights(), record.TINY_TOKENS
    real = record.TINY_TOKENS > 0
    report = jaxact.diagnose(pretrained_smollm.forward, *inputs, example_mask=real)
    assert_recorded(report, "tiny")


@pytest.mark.skipif(
    not os.environ.get("JAXACT_DOWNLOAD"),
    reason="downloads 270 MB: install the pretrained extra and set JAXACT_DOWNLOAD=1",
)
def test_the_pretrained_model():
    report = pretrained_smollm.main()
    assert_recorded(report, "real")
    (finding,) = report.findings
    assert (finding.kind, finding.layers[:2]) == ("outliers", (11, 28))
