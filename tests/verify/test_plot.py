import io

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image

import jaxact
from jaxact import plot
from tests.tools.figures import __main__ as figures


def drawn(axes):
    return {line.get_label(): line.get_xydata() for line in axes.get_lines()}


def test_curves_show_value_slope_and_breaks():
    name = r"$\nonsense$"
    figure = plot.curves(jax.nn.relu6, span=(-1, 7), **{name: "step"})
    relu6, step = map(drawn, figure.axes)
    x, value = relu6["value"].T
    np.testing.assert_array_equal(value, np.clip(x, 0, 6))
    slope = np.where(np.isin(x, [0, 6]), np.nan, (x > 0) & (x < 6))
    np.testing.assert_array_equal(relu6["slope"][:, 1], slope)
    assert relu6["kink"].tolist() == [[0, 0], [6, 6]]
    assert step["jump"].tolist() == [[0, 1]]
    assert np.isnan(step["value"]).sum() == 1
    figure.savefig(io.BytesIO())  # The name is not parsed as mathematics.


def test_errors_show_each_function_and_mark_nan():
    options = {"reference": "gelu", "dtype": "float16", "span": (-5, 200)}
    value, slope = plot.errors(jax.nn.gelu, _ours="gelu", **options).axes
    assert drawn(value)["_ours"][:, 1].max() <= 0.6
    assert drawn(value)["jax.nn.gelu"][:, 1].max() > 100
    assert [t.get_text() for t in value.get_legend().texts] == ["jax.nn.gelu", "_ours"]
    (crosses,) = slope.collections
    assert crosses.get_offsets()[:, 0].min() > 140


def test_depth_shows_the_variance_of_each_layer():
    layer, variance = drawn(plot.depth(jax.nn.relu, layers=4).axes[0])["jax.nn.relu"].T
    np.testing.assert_allclose(variance, (1 - 1 / np.pi) / 2**layer)


def test_a_bad_span_is_refused():
    with pytest.raises(ValueError, match="`span` must be two finite numbers"):
        plot.curves(jnp.tanh, span=(1, -1))


@pytest.mark.slow
def test_the_readme_figures_can_be_drawn(tmp_path, monkeypatch):
    monkeypatch.setattr(figures, "GALLERY", figures.GALLERY[:1])
    figures.main(tmp_path)
    for name in "gallery", "errors":
        with Image.open(tmp_path / f"{name}.png") as image:
            assert len(image.getcolors()) > 10


def test_curves_overlay_several_functions():
    values, slopes = map(drawn, plot.curves("relu", "tanh", overlay=True).axes)
    assert list(values) == list(slopes) == ["relu", "tanh"]
    x, slope = slopes["tanh"].T
    np.testing.assert_allclose(slope, np.cosh(x) ** -2)


def test_each_plot_draws_into_the_caller_s_axes():
    figure = Figure()
    (a, b, c, d), (e, f, g, h) = figure.subplots(2, 4)
    a.plot([0, 1])
    report = jaxact.diagnose(jax.nn.relu, jnp.ones((2, 3)))
    results = [
        plot.curves("relu", "tanh", ax=a),
        plot.curves("relu", "tanh", ax=[b, c]),
        plot.errors("relu", dtype="float16", ax=(d, e)),
        plot.depth("relu", layers=2, ax=f),
        plot.diagnosis(report, ax=[g, h]),
    ]
    assert all(result is figure for result in results)
    assert len(figure.axes) == 8
    assert all(axes.get_lines() for axes in figure.axes)
    names = [text.get_text() for text in a.get_legend().texts]
    assert names == ["relu", "relu, slope", "tanh", "tanh, slope"]
    assert (b.get_title(), c.get_title()) == ("relu", "tanh")
    with pytest.raises(ValueError, match=r"holds 2 Axes\. Pass one for each of the 3"):
        plot.curves("relu", "tanh", "elu", ax=[a, b])
    with pytest.raises(TypeError, match="matplotlib Axes"):
        plot.depth("relu", ax=figure)
