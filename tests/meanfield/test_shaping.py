"""self_normalizing, dks and tat, and the activations that they return."""

import dataclasses
import math
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize

from jaxact import meanfield
from tests.meanfield.oracle import hermite

SLOPE, CURVATURE = 1.002770965849537, 0.0030395136778115


def constants(g):
    return g.input_scale, g.input_shift, g.output_shift, g.output_scale


# tanh's are from the tests of DeepMind's dks, and the others from running it. Its
# solver stops at about seven digits.
@pytest.mark.parametrize(
    ("method", "name", "expected"),
    [
        ("dks", "tanh", (0.07461073, 0.55669152, -0.50343788, 18.00263596)),
        ("tat", "tanh", (0.05802052, 0.52186398, -0.47964307, 22.36066262)),
        ("tat", "gelu", (0.05799288, 0.32615623, -0.20427635, 22.94488618)),
        ("tat", "softplus", (0.15011490, 0.53745999, -0.99648101, 10.54880155)),
    ],
)
def test_reference_constants(method, name, expected):
    target = {"slope": SLOPE} if method == "dks" else {"curvature": CURVATURE}
    shaped = getattr(meanfield, method)(name, **target)
    assert constants(shaped) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize(("name", "depth"), [("gelu", 50), ("tanh", 10_000)])
def test_dks_meets_its_conditions(name, depth):
    expect, z, g, slope, _ = hermite(meanfield.dks(name, depth=depth))
    actual = expect(g), expect(g * g), expect(g * slope * z), expect(slope**2)
    assert actual == pytest.approx((0, 1, 1, 1.5 ** (1 / depth)), abs=1e-9)


@pytest.mark.parametrize(("name", "depth"), [("gelu", 5), ("softplus", 1000)])
def test_tat_meets_its_conditions(name, depth):
    expect, z, g, slope, second = hermite(meanfield.tat(name, depth=depth))
    actual = expect(g * g), expect(g * slope * z), expect(slope**2), expect(second**2)
    assert actual == pytest.approx((1, 1, 1, 0.3 / depth), abs=1e-9)


def test_dks_takes_a_kink():
    g = meanfield.dks("selu", depth=20)
    assert meanfield.moments(g) == pytest.approx((0, 1), abs=1e-9)
    assert meanfield.variance_slope(g) == pytest.approx(1, abs=1e-9)
    assert meanfield.propagate(g, 20).gradient_gain.prod() == pytest.approx(1.5)


def test_the_root_with_the_smallest_shift_is_chosen():
    # Moving tanh by 0.1 moves its mirrored roots to 0.657 and -0.457.
    moved = meanfield.dks(lambda x: jnp.tanh(x - 0.1), slope=SLOPE)
    assert moved.input_shift == pytest.approx(0.1 - 0.55669152, abs=1e-7)


def test_a_wide_activation_is_shaped_like_its_narrow_form():
    a, b, d, c = constants(meanfield.dks("tanh", slope=SLOPE))
    wide = meanfield.dks(lambda x: 50 * jnp.tanh(x / 50), slope=SLOPE)
    assert constants(wide) == pytest.approx((50 * a, 50 * b, 50 * d, c / 50))


def test_a_callable_that_rounds_to_float32_is_shaped():
    rounded = meanfield.dks(lambda x: jnp.tanh(x.astype("float32")), slope=SLOPE)
    expected = constants(meanfield.dks("tanh", slope=SLOPE))
    assert constants(rounded) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("method", "fn", "options", "message"),
    [
        ("tat", "relu", {"depth": 10}, "has a kink"),
        ("tat", "hard_tanh", {"depth": 10}, "has a kink"),  # Two, of opposite sign.
        ("tat", lambda x: jnp.tanh(x) + 1e-3 * abs(x - 7), {"depth": 10}, "has a kink"),
        ("dks", "hard_shrink", {"depth": 10}, "jumps"),
        ("dks", "relu", {"depth": 10}, "no solution"),
        ("dks", "identity", {"depth": 10}, "no solution"),
        ("dks", "softmax", {"depth": 10}, "not elementwise"),
        ("dks", "tanh", {"slope": 1}, "must be above 1"),
        ("tat", "tanh", {"curvature": 0}, "must be above 0"),
        ("dks", "tanh", {}, "exactly one"),
        ("tat", "tanh", {"curvature": 0.1, "depth": 3}, "exactly one"),
        ("dks", "tanh", {"depth": 0}, "depth must be from 1"),
        ("self_normalizing", "identity", {}, "no solution"),
    ],
)
@pytest.mark.slow
def test_refusals(method, fn, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(meanfield, method)(fn, **options)


def test_a_solver_that_stops_early_is_not_believed(monkeypatch):
    root, minimize = optimize.root, optimize.minimize
    monkeypatch.setattr(optimize, "root", lambda *a, options: root(*a, tol=0.5))
    monkeypatch.setattr(
        optimize,
        "minimize",
        lambda *a, **k: minimize(*a, **k | {"options": {"maxiter": 1}}),
    )
    with pytest.raises(ValueError, match="did not converge"):
        meanfield.dks("tanh", depth=7)
    with pytest.raises(ValueError, match="did not converge"):
        meanfield.self_normalizing("relu")


@pytest.fixture(scope="module")
def lecun_normal_layers():
    weights = np.random.default_rng(0).standard_normal((100, 512, 512), np.float32)
    return jnp.asarray(weights / np.float32(math.sqrt(512)))


@pytest.mark.parametrize("name", ["gelu", "silu", "mish", "tanh", "softplus"])
@pytest.mark.slow
def test_self_normalizing_holds_a_deep_network(name, lecun_normal_layers):
    g = meanfield.self_normalizing(name)
    point = meanfield.fixed_point(g)
    assert point.verdict == "attracted"
    assert (point.mean, point.var) == pytest.approx((0, 1), abs=1e-9)
    assert abs(np.linalg.eigvals(point.jacobian)).max() <= 0.9

    z = np.random.default_rng(1).standard_normal((3, 48, 512), np.float32)
    x = z * np.sqrt(np.float32([0.5, 1, 2.25]))[:, None, None]
    y, _ = jax.lax.scan(lambda h, w: (g(h @ w), None), x, lecun_normal_layers)
    for block in np.asarray(y):
        assert abs(block.mean()) < 0.1
        assert 0.8 < block.var() < 1.25


def test_self_normalizing_changes_as_little_as_it_can():
    assert constants(meanfield.self_normalizing("selu")) == pytest.approx((1, 0, 0, 1))
    g = meanfield.self_normalizing("silu")
    radius = math.hypot(math.log(g.input_scale), g.input_shift)
    z, weights = np.polynomial.hermite_e.hermegauss(120)
    weights /= weights.sum()
    for angle in np.linspace(0, 2 * math.pi, 200):
        log_scale, shift = 0.99 * radius * np.array([np.cos(angle), np.sin(angle)])
        x = math.exp(log_scale) * z + shift
        y = x / (1 + np.exp(-x))
        square = (y - weights @ y) ** 2
        assert weights @ (square * (z * z - 1)) / 2 / (weights @ square) > 0.9


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
def test_a_shaped_activation_keeps_its_dtype_and_rounds_once(dtype):
    g = meanfield.dks("tanh", slope=SLOPE)
    a, b, d, c = constants(g)
    x = np.linspace(-4, 4, 41).astype(jnp.dtype(dtype))
    y, slope = jax.jit(jax.vmap(jax.value_and_grad(g)))(x)
    assert y.dtype == slope.dtype == x.dtype
    t, eps = np.tanh(a * x.astype(float) + b), float(jnp.finfo(dtype).eps)
    np.testing.assert_allclose(np.float64(y), c * (t + d), eps / 2, 5e-6)
    np.testing.assert_allclose(np.float64(slope), a * c * (1 - t * t), eps / 2, 1e-6)


def test_a_shaped_activation_follows_the_input_policy():
    g = meanfield.dks("tanh", slope=SLOPE)
    assert g(1.0).weak_type
    assert g(np.arange(2)).dtype == jnp.float32
    with pytest.raises(TypeError, match="shaped_tanh"):
        g([1.0])


def test_a_shaped_activation_hashes_and_pickles():
    g = meanfield.dks("tanh", slope=SLOPE)
    value = g(1.0)
    copy = pickle.loads(pickle.dumps(g))
    assert len({g, copy, meanfield.dks("tanh", slope=SLOPE)}) == 1
    assert copy(1.0) == value
    assert g != dataclasses.replace(g, input_shift=0.0)
