"""The README's first example."""

import pytest
import quickstart

pytestmark = [pytest.mark.flax, pytest.mark.usefixtures("standard_promotion")]


@pytest.mark.slow
def test_the_rectifiers_and_tanh_reach_95_percent(capsys):
    accuracies = quickstart.main()
    for name in "tanh", "relu", "leaky_relu", "prelu", "elu", "selu":
        assert accuracies[name] >= 0.95
    assert accuracies["step"] >= 0.9
    printed = capsys.readouterr().out
    assert "0.3989" in printed
    assert "prelu(alpha=0.25)" not in printed  # The slope was learned.
    assert "prelu(alpha=" in printed
