"""The portable form converts with jax2onnx, and gives the same in onnxruntime."""

import numpy as np
import pytest

import jaxact
from tests.support.catalogue import DROP_INS, ELEMENTWISE, GATED, each, normal, unary

pytestmark = [pytest.mark.onnx, pytest.mark.usefixtures("standard_promotion")]


@each(dict.fromkeys(DROP_INS + ELEMENTWISE + GATED))
def test_converts_and_agrees(record):
    import jax2onnx
    import onnxruntime

    x = normal(4, 64)
    x[0, :6] = 0, 1e-6, 30, -30, np.inf if record.kind == "elementwise" else 9, -np.inf
    if record.kind == "gated":
        x[0, 5] = -9
    with jaxact.portable():
        model = jax2onnx.to_onnx(unary(record), [("batch", 64)])
    session = onnxruntime.InferenceSession(model.SerializeToString())
    (y,) = session.run(None, {session.get_inputs()[0].name: x})
    np.testing.assert_allclose(y, unary(record)(x), rtol=2e-5, atol=1e-30)
