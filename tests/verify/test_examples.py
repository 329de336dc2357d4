"""Each classic claim, as its example measures and prints it."""

import math

import linear_collapse
import pytest
import step_surrogate
import vanishing_gradients
import zero_centering


@pytest.mark.slow
def test_linear_layers_collapse_and_fail_at_xor(capsys):
    results = linear_collapse.main()
    linear, relu = results["identity"], results["relu"]
    assert linear["distance"] < 1e-5 < 1 < relu["distance"]
    assert linear["loss"] == pytest.approx(math.log(2), abs=1e-4)
    assert relu["loss"] < 0.01
    assert f"relu: loss {relu['loss']:.4f}" in capsys.readouterr().out


@pytest.mark.slow
def test_a_step_trains_only_with_a_surrogate(capsys):
    plain, surrogate = step_surrogate.main().values()
    assert plain["gradient"] == 0 < surrogate["gradient"]
    assert plain["accuracy"] < 0.6
    assert surrogate["accuracy"] > 0.85
    assert f"{surrogate['accuracy']:.1%}" in capsys.readouterr().out


@pytest.mark.slow
def test_gradients_vanish_under_sigmoid_and_not_under_relu(capsys):
    results = vanishing_gradients.main()
    share = {name: r["measured"] for name, r in results.items()}
    assert share["sigmoid, gain 1"] < share["sigmoid, its own gain"] < 1e-6
    assert 1 / 3 < share["relu, its own gain"] < 3
    # Each of 19 layers halves the mean square.
    assert 1 / 3 < share["relu, gain 1"] / 2**-9.5 < 3
    for r in results.values():
        assert 1 / 3 < r["measured"] / r["predicted"] < 3
    assert f"{share['sigmoid, gain 1']:.1e}" in capsys.readouterr().out


@pytest.mark.slow
def test_centering_speeds_up_training_and_batch_norm_recenters_relu(capsys):
    steps, means = zero_centering.main()
    assert 2 * steps["tanh"] < steps["sigmoid"] < zero_centering.STEPS
    assert steps["tanh"] < steps["tanh + 1"]
    assert steps["sigmoid - 0.5"] < steps["sigmoid"]
    assert means["relu, batch norm"] < 1e-5
    for name in "relu", "batch norm, relu":
        assert means[name] == pytest.approx((2 * math.pi) ** -0.5, abs=0.03)
    assert f"tanh: {steps['tanh']:3} at" in capsys.readouterr().out
