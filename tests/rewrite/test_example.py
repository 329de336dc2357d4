"""examples/loss_scaling.py shows what it says."""

import loss_scaling
import pytest


@pytest.mark.slow
@pytest.mark.usefixtures("standard_promotion")
def test_a_float16_model_trains_only_after_swap(capsys):
    (skipped, right), (skipped_after, right_after) = loss_scaling.main().values()
    assert (skipped, skipped_after) == (loss_scaling.STEPS, 0)
    assert right < 0.2 < 0.9 < right_after
    assert "Run jaxact.swap(model)" in capsys.readouterr().out
