"""The outcome of the dying-ReLU example."""

import re

import dying_relu
import pytest

VARIANTS = "leaky_relu", "prelu", "elu", "selu"


@pytest.mark.slow
def test_units_die_and_each_cure_fits_its_cause(tmp_path, capsys, standard_promotion):
    results = dying_relu.main(tmp_path / "dead.png")
    assert (tmp_path / "dead.png").stat().st_size > 0
    stay = re.findall(r"(\d+)% of the dead units stay dead", capsys.readouterr().out)
    assert [int(share) >= 80 for share in stay] == [True, True]

    runs = results["high learning rate"]
    assert runs["none"].dead[0] == 0
    assert runs["none"].dead[-1] > 0.15
    assert runs["bias 0.01"].dead[-1] > 0.15
    assert all(runs[cure].dead[-1] < 0.07 for cure in ("lower rate", *VARIANTS))
    assert runs["lower rate"].accuracy > 0.95 > runs["none"].accuracy

    runs = results["negative bias"]
    for useless in "none", "lower rate":
        assert min(runs[useless].dead) >= 0.5
        assert runs[useless].accuracy < 0.15
    for cure in "bias 0.01", "recycling", *VARIANTS:
        assert runs[cure].dead[-1] < 0.07
        assert runs[cure].accuracy > 0.9
