"""Merging, findings, and the report as text, data and a picture."""

import io
import json
import pickle

import jax
import numpy as np
import pytest

import jaxact
from tests.diagnose.reference import assert_relu, normal

X = normal(40, 6)
SOME = np.float32([1, 0, 1, 0, 0, 0])


def pair(a, b):
    with jax.named_scope("<b>[bold]"):
        return jaxact.relu(a), jaxact.tanh(b)


def test_dead_on_the_whole_data_set():
    batches = [normal(40, 6, seed=n) + n for n in range(3)]
    for n, batch in enumerate(batches):
        batch[:, [n, 5]] = -1
    batches[2] = batches[2][:7]
    first, *rest = (jaxact.diagnose(jaxact.relu, batch) for batch in batches)
    assert first.layers[0].dead_units.tolist() == [0, 5]
    (merged,) = first.merge(*rest).layers
    assert merged.dead_units.tolist() == [5]
    assert_relu(merged, np.concatenate(batches))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: jaxact.diagnose(jaxact.tanh, X), "same model"),
        (lambda: jaxact.diagnose(pair, X, X), "same model"),
        (lambda: jaxact.diagnose(jaxact.relu, X, unit_axis=0), "6 and of 40 units"),
        (lambda: jaxact.diagnose(jaxact.relu, X, dormant_threshold=0.1), "thresholds"),
    ],
)
def test_unlike_reports_do_not_merge(other, message):
    with pytest.raises(ValueError, match=message):
        jaxact.diagnose(jaxact.relu, X).merge(other())


@pytest.mark.parametrize(
    ("a", "b", "expected", "words"),
    [
        (X, X, {}, ["No findings."]),
        (
            X - 9 * SOME,
            X,
            {"dead": (0,)},
            ["33%", "lower learning", "positive bias", "leaky"],
        ),
        (X, 20 * X, {"saturated": (1,)}, ["Layer 1", "initializer"]),
        (X * (1.001 - SOME), X * (1.001 - SOME), {"dormant": (0, 1)}, ["Layers 0-1"]),
        (X, np.where(X > 2, np.nan, X), {"non_finite": (1,)}, ["NaN or infinite"]),
    ],
)
def test_findings(a, b, expected, words):
    report = jaxact.diagnose(pair, a, b)
    assert {finding.kind: finding.layers for finding in report.findings} == expected
    text = " ".join(str(report).split())
    assert all(word in text for word in words), text


def test_a_finding_says_when_examples_are_few():
    (finding,) = jaxact.diagnose(jaxact.relu, -abs(X[:7])).findings
    assert "only 7" in finding.message


def test_the_cure_for_step_is_a_surrogate():
    (finding,) = jaxact.diagnose(jaxact.step, X).findings
    assert "surrogate" in finding.cure


def test_no_activation_is_no_all_clear():
    report = jaxact.diagnose(lambda x: jaxact.softmax(2 * x), X)
    assert report.layers == ()
    assert [finding.kind for finding in report.findings] == ["no_activations"]
    assert "no activation" in str(report)
    with pytest.raises(ValueError, match="no activation"):
        jaxact.plot.diagnosis(report)


def test_the_table_keeps_the_users_words_as_text():
    report = jaxact.diagnose(pair, X - 9 * SOME, X)
    (row,) = (line for line in str(report).splitlines() if line.startswith("0 "))
    assert all(cell in row for cell in ("relu", "test_report.py:", "40×6", "33.3%"))
    assert "<b>[bold]" in str(report)
    assert "&lt;b&gt;[bold]" in report._repr_html_()


def test_the_dict_is_flat_and_plain():
    report = pickle.loads(pickle.dumps(jaxact.diagnose(pair, X - 9 * SOME, X)))
    metrics = json.loads(json.dumps(report.to_dict("health/")))
    assert len(metrics) == 1 + 2 * 11
    assert metrics["health/0_relu/dead"] == 2 / 6
    assert metrics["health/1_tanh/var"] == pytest.approx(np.tanh(X).var())


def test_the_picture_shows_the_report():
    report = jaxact.diagnose(pair, X - 9 * SOME, np.where(X > 2, np.nan, X))
    figure = jaxact.plot.diagnosis(report)
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    assert list(lines["dead"].get_ydata()) == [2 / 6, 0]
    assert list(lines["mean"].get_ydata()) == [layer.mean for layer in report.layers]
    assert "NaN/inf" in str(report)
    assert [band.get_x() for band in figure.axes[0].patches] == [0.5]
    figure.savefig(io.BytesIO(), dpi=30)


@pytest.mark.parametrize(("dead", "expected"), [(9, []), (10, ["dead"])])
def test_a_tenth_of_the_units_must_be_dead_for_a_finding(dead, expected):
    x = np.ones((40, 100), np.float32)
    x[:, :dead] = -1
    assert [f.kind for f in jaxact.diagnose(jaxact.relu, x).findings] == expected


@pytest.mark.parametrize(("stuck", "expected"), [(24, []), (25, ["saturated"])])
def test_a_quarter_of_the_entries_must_be_saturated_for_a_finding(stuck, expected):
    x = np.ones((100, 4), np.float32)
    x[:stuck] = 9
    assert [f.kind for f in jaxact.diagnose(jaxact.tanh, x).findings] == expected


@pytest.mark.parametrize(("off", "expected"), [(97, []), (100, ["saturated"])])
@pytest.mark.parametrize(
    "f", [jax.nn.softplus, pytest.param(jax.nn.gelu, marks=pytest.mark.slow)]
)
def test_a_rectifier_may_be_off_on_almost_all_its_inputs(f, off, expected):
    x = np.ones((100, 4), np.float32)
    x[:off] = -4.7
    assert [finding.kind for finding in jaxact.diagnose(f, x).findings] == expected


@pytest.mark.parametrize(("rare", "is_settled"), [(3, True), (4, False)])
def test_silent_units_are_not_settled_beside_rare_ones(rare, is_settled):
    x = np.ones((40, 100), np.float32)
    x[:, : 40 + rare] = -1
    x[:2, 40 : 40 + rare] = 1
    report = jaxact.diagnose(jaxact.relu, x)
    (finding,) = report.findings
    assert ("learning rate" in finding.cure) == is_settled
    assert (f"{rare} units fired only once or twice" in finding.message) != is_settled
    np.testing.assert_allclose(report.layers[0].firing_rate, (x > 0).mean(0))


def test_a_merged_report_has_the_extremes_of_all_batches():
    first, second = (jaxact.diagnose(jaxact.relu, x) for x in (0 * X + 1, X))
    (layer,) = first.merge(second).layers
    assert (layer.min, layer.max) == (0, X.max())


def test_the_picture_marks_guessed_units():
    report = jaxact.diagnose(lambda a, b: jax.nn.relu(a @ b), X, X[:6])
    assert [
        text.get_text() for text in jaxact.plot.diagnosis(report).axes[0].texts
    ] == ["?"]


@pytest.mark.parametrize("examples", [31, 32])
def test_under_32_examples_are_few(examples):
    (finding,) = jaxact.diagnose(jaxact.relu, -abs(X[:examples])).findings
    assert (f"only {examples}" in finding.message) == (examples < 32)
