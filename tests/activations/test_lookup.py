"""Lookup by name, and agreement with the frameworks that the names come from."""

import functools
import json
import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxact
from jaxact._activations import RECORDS
from jaxact._core.definition import definition_of
from jaxact._sources import COMPOSED, LAYER_DEFAULTS, SOURCES
from tests.support.catalogue import each, normal

DATA = Path(__file__).parent / "data"
HEADER, *PEERS = json.loads((DATA / "peers.json").read_text())
FACTS, *LAYERS = json.loads((DATA / "sources.json").read_text())


@pytest.mark.parametrize("case", PEERS, ids=lambda c: f"{c['source']}-{c['name']}")
@pytest.mark.slow
def test_each_framework_name_gives_that_framework_s_function(case):
    fn = jaxact.get(case["name"], source=case["source"], **case["params"])
    # These were recorded with dim=-1.
    has_dim = case["name"] in ("Softmax", "Softmin", "LogSoftmax")
    y = fn(np.array(HEADER["x"], np.float32), **{"axis": -1} if has_dim else {})
    np.testing.assert_allclose(y.ravel(), case["y"], rtol=2e-6, atol=5e-7)


def layer_id(case):
    return "-".join(case[key] for key in ("source", "name", "layer") if key in case)


@pytest.mark.parametrize("case", LAYERS, ids=layer_id)
@pytest.mark.slow
def test_each_layer_and_configuration_name_gives_what_it_computes(case):
    x = np.array(FACTS["x"], np.float32)
    first, second = np.split(x, 2, axis=-1)
    gate, up = (first, second) if case.get("gate") == "first" else (second, first)
    name, source = case["name"], case["source"]
    if (source, name) in COMPOSED:
        with pytest.raises(ValueError, match="no single function") as refusal:
            jaxact.get(name, source=source)
        repair = str(refusal.value).partition("Write ")[2]
        y = eval(repair, {"jaxact": jaxact, "x": x, "gate": gate, "up": up})
    else:
        fn = jaxact.get(name, source=source, **case.get("params", {}))
        y = fn(gate, up) if "gate" in case else fn(x)
    np.testing.assert_allclose(y.ravel(), case["y"], rtol=2e-6, atol=5e-7)


def test_every_name_in_the_tables_was_recorded():
    recorded = {(case["source"], case["name"].lower()) for case in PEERS + LAYERS}
    listed = {(source, n.lower()) for source in SOURCES for n in SOURCES[source]}
    assert listed | set(LAYER_DEFAULTS) <= recorded


@pytest.mark.parametrize(
    ("name", "slope"),
    [("LeakyReLU", 0.3), ("leakyrelu", 0.3), ("leaky_relu", 0.2), ("LEAKY-RELU", 0.2)],
)
def test_keras_s_layer_and_function_have_different_slopes(name, slope):
    leaky = functools.partial(jaxact.get, "leaky_relu")
    assert jaxact.get(name, source="keras") == leaky(negative_slope=slope)
    given = jaxact.get(name, source="keras", negative_slope=0.5)
    assert given == leaky(negative_slope=0.5)
    assert jaxact.get(name, source="torch") is jaxact.leaky_relu


@pytest.mark.parametrize("name", ["Softmax", "Softmin", "log_softmax"])
@pytest.mark.parametrize(("rank", "axis"), FACTS["implicit_axis"].items())
@pytest.mark.slow
def test_torch_s_softmax_needs_an_axis_where_its_own_is_not_the_last(name, rank, axis):
    x = np.arange(2 ** int(rank), dtype=np.float32).reshape([2] * int(rank))
    fn, ours = jaxact.get(name, source="torch"), jaxact.get(name)
    if axis == x.ndim - 1:
        np.testing.assert_array_equal(fn(x), ours(x))
    else:
        with pytest.raises(ValueError, match=rf"torch takes axis {axis} .*axis=\.\.\."):
            fn(x)
    assert fn(x, -1).shape == fn(x, axis=-1).shape == x.shape
    assert jaxact.get(name, source="torch", axis=-1) is ours
    assert pickle.loads(pickle.dumps(fn)) == fn


@each([r for r in RECORDS if hasattr(jax.nn, r.name)])
def test_a_drop_in_for_jax_nn(record):
    theirs = getattr(jax.nn, record.name)
    kinks = [-3, -1, 0, 1, 3, 6]
    x = np.append(normal(250), kinks).astype(np.float32).reshape(-1, 8)

    @jax.jit
    def run(x):
        pairs = [
            jax.vjp(f, x) for f in (record, lambda x: theirs(x, **record.keywords))
        ]
        return [(y, pull_back(jnp.cos(y))[0]) for y, pull_back in pairs]

    for ours, expected in zip(*run(x), strict=True):
        # The slope of jax.nn.gelu is itself off by 5e-6 where its tanh saturates.
        np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-5)


def test_the_exports_are_the_registry():
    exported = {n for n in jaxact.__all__ if definition_of(getattr(jaxact, n))}
    assert exported == set(jaxact.names())
    assert {r.func for r in RECORDS} == {getattr(jaxact, name) for name in exported}


def test_spelling_does_not_matter():
    for name in "LeakyReLU", "leaky-relu", "LEAKY_RELU":
        assert jaxact.get(name) is jaxact.leaky_relu
    assert jaxact.get("Hardswish") is jaxact.hard_silu


@pytest.mark.parametrize(
    ("name", "params", "error", "message"),
    [
        ("sigmod", {}, ValueError, "Did you mean 'sigmoid'"),
        ("qqq", {}, ValueError, r"names\(\) lists"),
        ("gelu_new", {}, ValueError, "pass source='transformers'"),
        ("gated-gelu", {}, ValueError, "pass source='transformers'"),
        ("gelu-approximate", {}, ValueError, "pass source='diffusers'"),
        ("HardMish", {"source": "timm"}, ValueError, r"no single function.* Write x"),
        ("PReLU", {"source": "keras"}, ValueError, "needs alpha"),
        ("relu", {"source": "caffe"}, ValueError, "must be one of"),
        ("prelu", {}, ValueError, r"needs alpha: call get\('prelu', alpha=...\)"),
        ("PReLU", {"source": "torch"}, ValueError, "needs alpha"),
        ("xielu", {"source": "transformers"}, ValueError, "alpha_p and alpha_n.*raw"),
        ("celu", {"alpha": -1.0}, ValueError, "must be positive"),
        ("elu", {"beta": 1.0}, TypeError, "It takes x, alpha"),
        (None, {}, TypeError, "is a string"),
    ],
)
def test_bad_lookups_name_the_repair(name, params, error, message):
    with pytest.raises(error, match=message):
        jaxact.get(name, **params)


@pytest.mark.parametrize("alpha", [0.5, np.array([0.5, 0.25]), jnp.array([0.5, 0.25])])
def test_equal_calls_give_equal_results_that_do_not_retrace(alpha):
    first = jaxact.get("elu", alpha=alpha)
    second = pickle.loads(pickle.dumps(jaxact.get("ELU", alpha=alpha + 0)))
    assert (first, hash(first)) == (second, hash(second))
    assert first != jaxact.get("elu", alpha=alpha * 2)
    apply, x = jax.jit(lambda fn, x: fn(x), static_argnums=0), -jnp.ones(2)
    np.testing.assert_allclose(
        apply(first, x), alpha * np.ones(2) * (1 / np.e - 1), 1e-6
    )
    with jax.no_tracing(True):
        apply(second, x)


def test_a_spelled_out_default_changes_nothing():
    assert jaxact.get("elu", alpha=1.0) is jaxact.elu
    assert jaxact.get("gelu", source="torch", approximate=True) is jaxact.gelu


def test_textbook_refuses_a_function_with_no_closed_form():
    with pytest.raises(ValueError, match="sparsemax has no closed form"):
        jaxact.textbook("sparsemax")


@pytest.mark.parametrize("source", ["torch", "timm", "transformers"])
@pytest.mark.parametrize("shape", [(2, 3), (2, 3, 3), (2, 3, 4, 3), (2, 3, 4, 5)])
def test_torch_s_prelu_has_its_slopes_on_axis_1(source, shape):
    alpha, x = np.float32([0.125, 0.25, 0.5]), -np.ones(shape, np.float32)
    expected = np.stack([slope * x[:, 0] for slope in alpha], axis=1)
    prelu = jaxact.get("PReLU", source=source, alpha=alpha)
    np.testing.assert_array_equal(prelu(x), expected)
    np.testing.assert_array_equal(jax.jit(prelu)(x, alpha=2 * alpha), 2 * expected)
    aligned = alpha.reshape(-1, *[1] * (x.ndim - 2))
    by_hand = jaxact.get("PReLU", source=source, alpha=aligned)
    np.testing.assert_array_equal(by_hand(x), expected)
    assert pickle.loads(pickle.dumps(prelu)) == prelu
    assert prelu != jaxact.get("PReLU", source="keras", alpha=alpha)


def test_torch_s_prelu_refuses_channels_on_the_last_axis():
    with pytest.raises(ValueError, match="4 channels on axis 1"):
        jaxact.get("PReLU", source="torch", alpha=np.ones(3))(np.ones((2, 4, 3)))


def test_diffusers_snake_has_no_default_for_what_it_learns():
    with pytest.raises(ValueError, match=r"needs alpha and beta.*logarithms"):
        jaxact.get("snake", source="diffusers")
