"""The NNX and Linen layers: their values, their checkpoints and their conventions."""

import functools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from flax import nnx
from scipy.special import expit

import jaxact
from tests.activations.test_lookup import FACTS
from tests.diagnose.reference import normal

pytestmark = pytest.mark.flax
X = normal(2, 3, 3, scale=2)
KEY = jax.random.key(0)


def softplus(x):
    return np.logaddexp(0, x)


def xielu(x, alpha_p, alpha_n):
    below = (0.5 + softplus(alpha_n)) * (np.expm1(x) - x)
    return 0.5 * x + np.where(x > 0, softplus(alpha_p) * x**2, below)


def prelu(x, alpha):
    return np.where(x < 0, alpha * x, x)


# The checkpoint at the start, as docs/layers.md states it, and the layer's formula.
LAYERS = [
    ("PReLU", {}, {"alpha": 0.25}, prelu),
    ("PReLU", {"num_features": 3}, {"alpha": [0.25] * 3}, prelu),
    (
        "PReLU",
        {"num_features": 3, "axis": 1, "alpha_init": 0.1},
        {"alpha": [0.1] * 3},
        lambda x, alpha: prelu(x, alpha[:, None]),
    ),
    ("Swish", {}, {"beta": 1.0}, lambda x, beta: x * expit(beta * x)),
    (
        "Swish",
        {"num_features": 3},
        {"beta": [1.0] * 3},
        lambda x, beta: x * expit(beta * x),
    ),
    (
        "XIELU",
        {},
        {"alpha_p": [np.log(np.expm1(0.8))], "alpha_n": [np.log(np.expm1(0.3))]},
        xielu,
    ),
]


def in_nnx(name, **options):
    """The initial parameters, and the layer as a function of parameters and input."""
    graph, state = nnx.split(getattr(jaxact.nnx, name)(**options))
    return nnx.to_pure_dict(state), lambda params, x: nnx.merge(graph, params)(x)


def in_linen(name, **options):
    layer = getattr(jaxact.linen, name)(**options)
    return layer.init(KEY, X)["params"], lambda p, x: layer.apply({"params": p}, x)


both = pytest.mark.parametrize("build", [in_nnx, in_linen])


@both
@pytest.mark.parametrize(("name", "options", "checkpoint", "formula"), LAYERS)
def test_checkpoint_and_formula(build, name, options, checkpoint, formula):
    params, apply = build(name, **options)
    assert params.keys() == checkpoint.keys()
    for key, value in checkpoint.items():
        np.testing.assert_allclose(params[key], np.float32(value), 1e-6, strict=True)
    params = {k: np.asarray(v) + normal(*v.shape) for k, v in params.items()}
    expected = formula(X.astype(np.float64), **params)
    np.testing.assert_allclose(apply(params, X), expected, rtol=1e-5)


@both
def test_raw_values_get_their_gradient(build):
    params, apply = build("XIELU")
    grads = jax.jit(jax.grad(lambda p: apply(p, X).sum()))(params)
    above, below = X[X > 0], X[X <= 0]
    sums = {"alpha_p": (above**2).sum(), "alpha_n": (np.expm1(below) - below).sum()}
    for key, value in sums.items():
        np.testing.assert_allclose(grads[key], expit(params[key]) * value, rtol=1e-5)


@both
def test_a_checkpoint_of_transformers_xielu_loads_without_two_keys(build):
    recorded = FACTS["xielu"]
    params, apply = build("XIELU")
    assert set(recorded["state"]) - set(params) == {"beta", "eps"}
    loaded = {key: jnp.array(recorded["state"][key]) for key in params}
    assert jax.tree.map(jnp.shape, loaded) == jax.tree.map(jnp.shape, params)
    y = apply(loaded, np.array(FACTS["x"], np.float32))
    np.testing.assert_allclose(y.ravel(), recorded["y"], rtol=2e-6)


def test_flax_s_prelu_has_another_name_and_default():
    for theirs, (ours, _) in [
        (nnx.to_pure_dict(nnx.state(nnx.PReLU())), in_nnx("PReLU", alpha_init=0.01)),
        (nn.PReLU().init(KEY, X)["params"], in_linen("PReLU", alpha_init=0.01)),
    ]:
        assert theirs == {"negative_slope": ours["alpha"]}


@both
@pytest.mark.parametrize("name", ["PReLU", "Swish", "XIELU"])
def test_param_dtype_never_sets_the_outputs(build, name):
    def dtypes(param_dtype, x):
        params, apply = build(name, param_dtype=param_dtype)
        return jax.tree.leaves(params)[0], apply(params, x)

    for stored, given in (jnp.bfloat16, jnp.float32), (jnp.float32, jnp.bfloat16):
        param, y = jax.eval_shape(lambda x, d=stored: dtypes(d, x), X.astype(given))
        assert (param.dtype, y.dtype) == (stored, given)


@both
@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("PReLU", {"num_features": 4}, r"shape \(4,\) does not fit axis -1"),
        ("PReLU", {"num_features": 3, "axis": 3}, "does not fit axis 3"),
        ("PReLU", {"num_features": 0.1}, "positive int"),
        ("Swish", {"beta_init": np.nan}, "`beta_init` must be finite"),
        ("XIELU", {"alpha_n_init": 0.5}, "`alpha_n_init` must be above 0.5"),
        ("AlphaDropout", {"rate": 1.0, "deterministic": True}, r"in \[0, 1\)"),
    ],
)
def test_bad_options(build, name, options, message):
    def run():
        params, apply = build(name, **options)
        apply(params, X)

    with pytest.raises(ValueError, match=message):
        run()


@pytest.mark.filterwarnings("ignore::DeprecationWarning:orbax")
def test_parameters_survive_orbax(tmp_path):
    import orbax.checkpoint as ocp  # It uses names that JAX 0.12 deprecates.

    def build(module):
        return module.PReLU(3), module.Swish(), module.XIELU()

    def nudge(tree):
        return jax.tree.map(lambda v: jnp.asarray(v + normal(*v.shape)), tree)

    graph, fresh = nnx.split(nnx.Sequential(*build(jaxact.nnx)))
    linen_model = nn.Sequential(build(jaxact.linen))
    start = {"nnx": fresh, "linen": linen_model.init(KEY, X)}

    def outputs(saved):
        return nnx.merge(graph, saved["nnx"])(X), linen_model.apply(saved["linen"], X)

    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "saved", trained := nudge(start))
        restored = checkpointer.restore(tmp_path / "saved", start)
    np.testing.assert_array_equal(outputs(restored), outputs(trained))
    assert not np.allclose(outputs(restored), outputs(start))


def test_sharding_metadata():
    mesh = jax.make_mesh((8,), ("model",), (jax.sharding.AxisType.Auto,))
    init = nn.initializers.constant(0.25)
    with jax.set_mesh(mesh):
        for layer in (
            jaxact.nnx.PReLU(8, alpha_metadata={"out_sharding": ("model",)}),
            jaxact.nnx.PReLU(8, alpha_init=nnx.with_partitioning(init, ("model",))),
        ):
            assert layer.alpha[...].sharding.spec == jax.P("model")
    layer = jaxact.linen.PReLU(3, alpha_init=nn.with_partitioning(init, ("model",)))
    assert nn.get_partition_spec(layer.init(KEY, X))["params"]["alpha"] == jax.P(
        "model"
    )


def test_a_random_initializer_without_rngs_names_the_repair():
    with pytest.raises(TypeError, match=r"pass rngs=nnx.Rngs\(0\)"):
        jaxact.nnx.PReLU(3, alpha_init=nnx.initializers.normal())


def test_a_random_initializer_draws_from_rngs():
    init = nnx.initializers.uniform()
    layer = jaxact.nnx.PReLU(3, alpha_init=init, rngs=nnx.Rngs(params=0))
    np.testing.assert_array_equal(layer.alpha[...], init(nnx.Rngs(0)(), (3,)))


ZEROS = np.zeros(1000, np.float32)


def assert_dropped_a_tenth(y):
    # From the paper's formulas at rate 0.1, where kept entries become a · x + b.
    a, b = 0.921284516149712, 0.161970970057570
    dropped = np.asarray(y) < 0
    np.testing.assert_allclose(y, np.where(dropped, b - a * 1.7580993, b), rtol=1e-5)
    assert dropped.mean() == pytest.approx(0.1, abs=0.03)


def test_nnx_alpha_dropout():
    layer = jaxact.nnx.AlphaDropout(0.1, rngs=nnx.Rngs(dropout=0))
    call = nnx.jit(lambda layer: layer(ZEROS))
    first, second = call(layer), call(layer)
    assert_dropped_a_tenth(first)
    assert not np.array_equal(first, second)
    assert not nnx.view(layer, deterministic=True)(ZEROS).any()
    layer.eval()
    assert not layer(ZEROS).any()
    assert_dropped_a_tenth(layer(ZEROS, deterministic=False))
    layer.train()
    assert_dropped_a_tenth(layer(ZEROS))

    bare = jaxact.nnx.AlphaDropout(0.1, rng_collection="noise")
    key = nnx.Rngs(noise=1).noise()
    np.testing.assert_array_equal(
        bare(ZEROS, rngs=nnx.Rngs(noise=1)), bare(ZEROS, rngs=key)
    )
    with pytest.raises(ValueError, match="needs random keys"):
        bare(ZEROS)
    with pytest.raises(TypeError, match=r"nnx.Rngs\(0\)"):
        jaxact.nnx.AlphaDropout(0.1, rngs=0)


def test_linen_alpha_dropout():
    layer = jaxact.linen.AlphaDropout(0.1)
    assert_dropped_a_tenth(layer.apply({}, ZEROS, False, rngs={"dropout": KEY}))
    assert_dropped_a_tenth(layer.apply({}, ZEROS, False, rng=KEY))
    assert not layer.apply({}, ZEROS, deterministic=True).any()
    with pytest.raises(ValueError, match="deterministic"):
        layer.apply({}, ZEROS)


@pytest.mark.slow
def test_without_flax_the_error_gives_the_repair():
    script = """
import sys
sys.modules["flax"] = None
import jaxact
from jaxact import *
for name in "nnx", "linen":
    try:
        getattr(jaxact, name)
    except ImportError as error:
        print(error)
"""
    lines = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert [line.count("pip install '.[flax]'") for line in lines.splitlines()] == [
        1,
        1,
    ]


def telu(z, sharpness=1.0, gain=2.0):
    return gain * z * jnp.tanh(jnp.exp(jnp.minimum(sharpness * z, 20)))


@both
@pytest.mark.parametrize("fn", [telu, jaxact.activation(telu)])
def test_learnable_learns_every_parameter_or_those_named(build, fn):
    params, _ = build("Learnable", fn=fn)
    assert params == {"sharpness": 1, "gain": 2}
    params, apply = build("Learnable", fn=fn, num_features=3, axis=1, sharpness=0.5)
    assert jax.tree.map(jnp.shape, params) == {"sharpness": (3,)}
    assert apply(params, X.astype("bfloat16")).dtype == jnp.bfloat16
    gradient = jax.grad(lambda p: apply(p, X).sum())(params)["sharpness"]
    expected = jax.grad(lambda s: telu(X, s[None, :, None]).sum())(params["sharpness"])
    np.testing.assert_allclose(gradient, expected, 1e-5)


@both
@pytest.mark.parametrize(
    ("options", "checkpoint"),
    [
        ({"fn": "prelu", "alpha": 0.5}, {"alpha": 0.5}),
        ({"fn": jaxact.get("elu", alpha=0.5)}, {"alpha": 0.5}),
        ({"fn": functools.partial(jax.nn.elu, alpha=0.5)}, {"alpha": 0.5}),
        ({"fn": jax.nn.celu, "alpha": nn.initializers.ones}, {"alpha": 1}),
    ],
)
def test_learnable_takes_a_name_or_any_function(build, options, checkpoint):
    params, apply = build("Learnable", **options)
    assert params == checkpoint
    assert (apply(params, abs(X)) == abs(X)).all()


@both
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fn": "relu"}, "cannot learn anything"),
        ({"fn": "elu", "beta": 1.0}, r"cannot learn \['beta'\].* are \['alpha'\]"),
        ({"fn": "prelu"}, r"Learnable\(prelu, alpha=...\)"),
        ({"fn": "celu", "alpha": 0.0}, "`alpha` must be positive"),
    ],
)
def test_learnable_refuses(build, options, message):
    with pytest.raises(ValueError, match=message):
        build("Learnable", **options)


def test_a_linen_learnable_is_a_module_like_any_other():
    layer = jaxact.linen.Learnable("elu", 3, alpha=0.5, name="act")
    assert layer.clone() == layer
    assert hash(layer.clone(axis=1)) is not None
    model = nn.Sequential(
        [nn.Dense(3), nn.remat(jaxact.linen.Learnable)("elu", alpha=0.5)]
    )
    assert model.init(KEY, X)["params"]["layers_1"] == {"alpha": 0.5}


def test_a_variable_stands_for_its_array():
    x, mask = nnx.Param(jnp.array([-2.0, 0])), nnx.Variable(jnp.array([False, True]))
    assert jaxact.softplus(x)[1] == pytest.approx(np.log(2))
    assert jaxact.softmax(x, where=mask).tolist() == [0, 1]
    slope = nnx.grad(lambda a: jaxact.leaky_relu(x, a).sum())(nnx.Param(jnp.array(0.5)))
    assert slope[...] == -2
