"""The portable form converts with jax2onnx, and gives the same in onnxruntime."""

import numpy as np
import pytest

import jaxact
from tests.support.catalogue import (
    DROP_INS,
    ELEMENTWISE,
    GATED,
    each,
    each_variant,
    normal,
    unary,
)

pytestmark = [pytest.mark.onnx, pytest.mark.usefixtures("standard_promotion")]


def assert_converts(fn, x):
    import jax2onnx
    import onnxruntime

    with jaxact.portable():
        model = jax2onnx.to_onnx(fn, [("batch", 64)])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    (y,) = session.run(None, {session.get_inputs()[0].name: x})
    np.testing.assert_allclose(y, fn(x), rtol=2e-5, atol=1e-30)


@each(dict.fromkeys(DROP_INS + ELEMENTWISE + GATED))
def test_converts_and_agrees(record):
    x = normal(4, 64)
    x[0, :6] = 0, 1e-6, 30, -30, np.inf if record.kind == "elementwise" else 9, -np.inf
    if record.kind == "gated":
        x[0, 5] = -9
    assert_converts(unary(record), x)


@each_variant
def test_a_variant_converts_and_agrees(fn):
    assert_converts(fn, normal(4, 64))
