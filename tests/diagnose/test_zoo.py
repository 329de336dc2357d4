"""Models with a planted truth. No verdict may be both wrong and unflagged."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxact
from jaxact._diagnose.plan import Plan
from jaxact._rewrite.layers import Survey
from jaxact._rewrite.model import trace
from tests.diagnose.reference import normal

pytestmark = pytest.mark.usefixtures("standard_promotion")
slow, relu = pytest.mark.slow, jax.nn.relu
X = abs(normal(40, 6))
W = abs(normal(6, 8, seed=1)) * np.float32([1, -1] * 4)  # On X, the odd units are dead.
EDGES = abs(normal(40, 40, seed=2))
ODD = [1, 3, 5, 7]


def kinds(report):
    return [finding.kind for finding in report.findings]


def drawn(seed):
    """A layer of W on X, with random names, layout, way of passing, and ending."""
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    names = rng.choice(["a", "h", "w", "x", "input_proj", "features"], 2, replace=False)
    is_turned, has_bias, on_graph, has_reader = rng.random(4) < 0.5
    ending = pick(lambda h: h, lambda h: h.mean(0), lambda h: h.max(1), jnp.sum)
    passing = pick("both alone", "weights in a dict", "both in a dict", "closed over")

    def layer(w, x):
        h = w @ x if is_turned else x @ w
        if on_graph:
            h = h @ EDGES if is_turned else EDGES @ h
        if has_bias:
            h += np.zeros((8, 1) if is_turned else 8, "f")
        if has_reader:
            return ending(W @ relu(h) if is_turned else relu(h) @ W.T)
        return ending(relu(h))

    arrays = (W.T, X.T) if is_turned else (W, X)
    named = dict(zip(map(str, names), arrays, strict=True))
    calls = {
        "both alone": (lambda **k: layer(*map(k.get, names)), (), named),
        "both in a dict": (lambda d: layer(*map(d.get, names)), (named,), {}),
        "closed over": (lambda v: layer(arrays[0], v), arrays[1:], {}),
        "weights in a dict": (
            lambda d, v: layer(d[names[0]], v),
            ({names[0]: arrays[0]}, arrays[1]),
            {},
        ),
    }
    return *calls[passing], 0 if is_turned else 1


@slow
def test_drawn_layers_are_right_or_flagged():
    """The plan alone, which needs nothing compiled."""
    flagged, wrong = 0, []
    for seed in range(300):
        model, args, kwargs, units = drawn(seed)
        call = trace(model, args, kwargs)
        (site,) = Plan(Survey(call.jaxpr, call.known), None, None).sites.values()
        flagged += site.guessed
        if not site.guessed and site.units != (units,):
            wrong.append(seed)
    assert (wrong, flagged < 100) == ([], True)


@slow
@pytest.mark.parametrize("seed", range(4))
def test_a_drawn_layer_has_its_planted_dead_units_or_no_verdict(seed):
    model, args, kwargs, _ = drawn(seed)
    report = jaxact.diagnose(model, *args, **kwargs)
    if report.layers[0].units_guessed:
        assert kinds(report) == ["unknown_units"]
    else:
        assert (report.layers[0].dead_units.tolist(), kinds(report)) == (ODD, ["dead"])


@pytest.mark.parametrize(
    "edges", [lambda batch: EDGES, pytest.param(lambda batch: batch["a"], marks=slow)]
)
def test_an_adjacency_matrix_makes_no_units(edges):
    def model(params, batch):
        return relu(edges(batch) @ (batch["x"] @ params["w"]))

    (layer,) = jaxact.diagnose(model, {"w": W}, {"x": X, "a": EDGES}).layers
    assert layer.dead_units.tolist() == ODD


@pytest.mark.parametrize("dead", [[2], pytest.param([], marks=slow)])
@pytest.mark.parametrize("f", [relu, pytest.param(jaxact.relu, marks=slow)])
def test_each_expert_of_a_ragged_dot_has_its_own_units_and_examples(f, dead):
    x, sizes = normal(200, 6), np.int32([70, 0, 90, 40])
    params = {"w": normal(4, 6, 8, seed=1), "b": np.zeros((4, 8), "f")}
    params["b"][dead] = -50

    def experts(params, x, sizes):
        chosen = jnp.repeat(jnp.arange(4), sizes, total_repeat_length=len(x))
        return f(lax.ragged_dot(x, params["w"], sizes) + params["b"][chosen])

    report = jaxact.diagnose(experts, params, x, sizes)
    (layer,) = report.layers
    assert (layer.dead_experts.tolist(), kinds(report)) == (dead, ["dead"] * len(dead))
    assert layer.expert_examples.tolist() == sizes.tolist()
    np.testing.assert_allclose(
        layer.firing_rate[3], (x[160:] @ params["w"][3] > 0).mean(0)
    )


@pytest.mark.parametrize(
    "between",
    [
        lambda h: lax.top_k(h, 4)[0],
        *(
            pytest.param(f, marks=slow)
            for f in (
                jnp.sort,
                lambda h: jnp.take_along_axis(h, h.argsort(-1), -1),
                lambda h: 1 - h @ W[0],  # A hinge on one score for each example.
            )
        ),
    ],
)
def test_without_known_units_none_is_called_dead(between):
    report = jaxact.diagnose(lambda x: relu(between(x @ W)), X)
    assert kinds(report) == ["unknown_units"]


@slow
def test_a_quantizer_is_healthy():
    def quantized(x):
        h = x @ W
        scale = abs(h).max() / 127
        return jnp.clip(jnp.round(h / scale), -127, 127) * scale @ W.T

    assert kinds(jaxact.diagnose(quantized, X)) == []


def policy(x):
    action = jnp.tanh(x @ W * 9)
    return -jnp.log(1 - action**2).sum()


def distance(x):
    h = jnp.tanh(x @ W / 99)
    return jnp.sqrt(((h - h[:1]) ** 2).sum(-1)).mean()


def share(x):
    h = relu(x @ W)
    return h / h.sum(0)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (distance, ["The sqrt", "slope", "1e-12"]),
        pytest.param(policy, ["The log", "logarithm"], marks=slow),
        pytest.param(share, ["The division", "divisor"], marks=slow),
    ],
)
def test_a_broken_model_gets_the_line_that_fails(model, words):
    finding = jaxact.diagnose(model, X).findings[0]
    line = f"{__file__}:{inspect.getsourcelines(model)[1] + 2}"
    assert finding.kind == "non_finite"
    assert all(word in str(finding) for word in (line, *words)), finding


@slow
def test_a_result_that_is_not_finite_is_a_finding():
    report = jaxact.diagnose(lambda x: jnp.tanh(x @ W / 99) * np.inf, X)
    assert "result holds NaN" in report.findings[0].message


@slow
def test_a_parameter_outside_its_domain_is_named():
    (finding,) = jaxact.diagnose(
        jaxact.celu, -X, np.float32([1, 1, -1, 1, 1, 1])
    ).findings
    assert "`alpha` must be positive" in finding.message
    assert "upstream" not in finding.cure


@slow
def test_a_guarded_operation_is_no_fault():
    def model(x):
        h = x @ W / 9
        safe = jnp.where(h > 0, jnp.sqrt(jnp.where(h > 0, h, 1)), h)
        return jax.nn.softmax(safe, where=np.arange(8) > 1), jnp.log(jnp.eye(2)).max()

    assert kinds(jaxact.diagnose(model, X)) == []
