import deep_network
import digits
import numpy as np
import pytest


def test_digits():
    (x_train, y_train), (x_test, y_test) = digits.load()
    assert (x_train.shape, x_test.shape) == ((1347, 64), (450, 64))
    assert x_train.dtype == x_test.dtype == np.float32
    np.testing.assert_allclose([x_train.mean(), x_train.var()], [0, 1], atol=1e-5)
    np.testing.assert_allclose(np.bincount(y_train), 3 * np.bincount(y_test), atol=3)


@pytest.mark.slow
def test_only_the_steadied_networks_learn(tmp_path, capsys, standard_promotion):
    config = deep_network.Config(30, width=64, steps=200, batch=32, learning_rate=3e-4)
    output = tmp_path / "plots.png"
    gelu, selu, shaped = deep_network.run(deep_network.models(30), config, str(output))
    assert gelu.accuracy < 0.3
    assert selu.accuracy > 0.7
    assert shaped.accuracy > 0.85
    assert max(gelu.predicted[-1], gelu.measured[-1]) < 1e-15
    assert f"{shaped.accuracy:.1%}" in capsys.readouterr().out
    assert output.read_bytes().startswith(b"\x89PNG")
