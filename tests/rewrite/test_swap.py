"""`swap` gives the model that one would get by editing it, and changes nothing else."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu
from jax.sharding import AxisType

import jaxact
from jaxact._jaxpr import programs
from tests.rewrite import models
from tests.rewrite.models import W, X, assert_close, assert_same_function, plain

pytestmark = pytest.mark.usefixtures("standard_promotion")
slow = pytest.mark.slow


def silu_by_hand(x):
    return x / (1 + jnp.exp(-x))


def becomes(swapped, *args):
    return {c.key: c.replacement for c in swapped.changes(*args or (W, X)).layers}


def kinds(f):
    return [*map(programs.kind, programs.equations(jax.make_jaxpr(f)(W, X)))]


@pytest.mark.parametrize("silu", [silu_by_hand, pytest.param(jaxact.silu, marks=slow)])
@pytest.mark.parametrize(
    "build",
    [
        models.over_layers,
        *(
            pytest.param(getattr(models, name), marks=slow)
            for name in [
                "compiled",
                "over_time",
                "branching",
                "checkpointed",
                "mapped",
                "sharded",
            ]
        ),
    ],
)
def test_it_equals_the_model_edited_by_hand(build, silu):
    swapped = jaxact.swap(build(silu), {"silu": jnp.sin})
    assert_same_function(swapped, build(jnp.sin))
    assert not {"exp", "jaxact_marker"} & {*kinds(swapped)}


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: jax.vmap(f, (None, 0))])
def test_a_while_loop(wrap):
    swapped = jaxact.swap(wrap(models.looping(jax.nn.relu)), {"relu": jnp.sin})
    assert_close(swapped(W, X), wrap(models.looping(jnp.sin))(W, X))


@slow
def test_an_activation_in_the_test_of_a_while_loop():
    def steps(f):
        return lambda x: lax.while_loop(lambda v: f(v) < 0.9, lambda v: v + 0.1, x)

    swapped = jaxact.swap(steps(jax.nn.sigmoid), {"sigmoid": jnp.tanh})
    assert swapped(jnp.float32(0)) == pytest.approx(1.5)


@slow
@pytest.mark.parametrize(
    "wrap",
    [
        lambda f: jax.vmap(f, (None, 0)),
        lambda f: lambda w, x: lax.scan(lambda h, _: (f(w, h), None), x, length=2)[0],
        lambda f: jax.grad(lambda w, x: models.total(f(w, x))),
        jax.checkpoint,
    ],
)
def test_the_result_can_be_transformed(wrap):
    swapped = jaxact.swap(plain(jax.nn.relu), {"relu": jnp.sin})
    assert_same_function(wrap(swapped), wrap(plain(jnp.sin)))


@slow
@pytest.mark.parametrize("axis_type", [AxisType.Auto, AxisType.Explicit])
def test_sharded_arrays_stay_sharded(axis_type):
    swapped = jaxact.swap(models.over_layers(silu_by_hand))
    with jax.set_mesh(jax.make_mesh((4,), ("data",), (axis_type,))):
        x = jax.device_put(X, jax.P("data"))
        assert_same_function(swapped, models.over_layers(jaxact.silu), W, x)
        assert jax.jit(swapped)(W, x)[0].addressable_shards[0].data.shape == (2, 6)


def test_a_jit_keeps_the_sharding_that_it_asks_for():
    mesh = jax.make_mesh((4,), ("data",), (AxisType.Auto,))
    model = jax.jit(
        plain(jnp.tanh), out_shardings=jax.NamedSharding(mesh, jax.P("data"))
    )
    y = jaxact.swap(model, {"tanh": jnp.sin})(W, X)
    assert y.addressable_shards[0].data.shape == (2, 6)
    assert_close(y, plain(jnp.sin)(W, X))


def test_by_default_it_mends_a_float16_gelu():
    def slope(f):
        return jax.grad(f)(jnp.float16(200))

    assert np.isnan(slope(jax.nn.gelu))
    with jax.debug_nans():
        assert slope(jaxact.swap(jax.nn.gelu)) == 1


def three(a, b, c):
    def model(w, x):
        with jax.named_scope("encoder"):
            x = a(x @ w[0])
            with jax.named_scope("mlp"):
                x = b(x @ w[1])
        return c(x @ w[2])

    return model


RELU, TANH, SIN, COS = jax.nn.relu, jnp.tanh, jnp.sin, jnp.cos


@pytest.mark.parametrize(
    ("replacements", "expected"),
    [
        ({"relu": SIN}, (SIN, TANH, SIN)),
        ({"2_relu": COS, "relu": SIN}, (SIN, TANH, COS)),
        ({"encoder": SIN, "relu": COS}, (SIN, SIN, COS)),
        ({"encoder/mlp": COS, "encoder": SIN}, (SIN, COS, RELU)),
        ({"mlp": COS}, (RELU, COS, RELU)),
        ({}, (RELU, TANH, RELU)),
    ],
)
def test_the_narrowest_key_wins(replacements, expected):
    swapped = jaxact.swap(three(RELU, TANH, RELU), replacements)
    assert_close(swapped(W, X), three(*expected)(W, X))


@pytest.mark.parametrize("old", [jax.nn.relu, pytest.param(jaxact.relu, marks=slow)])
def test_one_step_of_a_scan_over_layers(old):
    def model(w, x):
        return models.over_layers(old)(w, x)[0]

    swapped = jaxact.swap(model, {"0_relu": SIN, "1_relu": COS})
    assert_same_function(swapped, lambda w, x: three(SIN, COS, RELU)(w[::-1], x))


@pytest.mark.parametrize("key", ["gelu", "1_relu", "code", "", "encoder/other"])
def test_a_key_that_selects_nothing_lists_the_layers(key):
    listing = "0_relu in encoder, 1_tanh in encoder/mlp, 2_relu"
    with pytest.raises(ValueError, match=listing):
        jaxact.swap(three(RELU, TANH, RELU), {key: SIN})(W, X)


def test_the_changes_say_what_and_where():
    model = three(RELU, lambda x: jnp.exp(-(x**2)), lambda x: jax.nn.elu(x, 0.5))
    changes = jaxact.swap(model).changes(W, X)
    line = inspect.getsourcelines(model)[1] + 2
    assert changes.layers[0] == (
        "0_relu",
        f"{__file__}:{line}",
        "encoder",
        "jaxact.relu",
        "",
    )
    assert changes.layers[2].replacement == "jaxact.elu(alpha=0.5)"
    assert "(stays: jaxact has no function with its values" in str(changes)


@slow
@pytest.mark.parametrize(
    ("f", "twin"),
    [
        (lambda x, a: jnp.where(x >= 0, x, a * x), "jaxact.prelu(alpha=learned)"),
        (lambda x, a: RELU(x) + -a * RELU(-x), "jaxact.prelu(alpha=learned)"),
        (lambda x, a: x * jax.nn.sigmoid(a * x), "jaxact.silu(beta=learned)"),
        (lambda x, a: jnp.maximum(x, a * x), ""),  # It is no prelu for a > 1.
        (lambda x, a: x + jnp.sin(a * x) ** 2 / (a + 1e-9), ""),
    ],
)
def test_parameters_are_kept(f, twin):
    def model(w, x):
        return f(x @ w[0], 3 * w[1, 0])

    swapped = jaxact.swap(model)
    assert [*becomes(swapped).values()] == [twin]
    assert_same_function(swapped, model)


def test_its_own_name_keeps_a_layer_s_parameters():
    model = plain(lambda x: jax.nn.leaky_relu(x, 0.25))
    swapped = jaxact.swap(model, {"leaky_relu": "leaky_relu"})
    assert becomes(swapped) == {
        "0_leaky_relu": "jaxact.leaky_relu(negative_slope=0.25)"
    }
    assert_close(swapped(W, X), model(W, X))


def test_a_replacement_may_close_over_a_learned_value():
    def swapped(w, x):
        return jaxact.swap(plain(TANH), {"tanh": lambda h: SIN(w[2, 0] * h)})(w, x)

    assert_same_function(swapped, lambda w, x: plain(lambda h: SIN(w[2, 0] * h))(w, x))


@slow
@pytest.mark.parametrize(
    "unit", [lambda g, u: jax.nn.silu(g) * u, jaxact.swiglu], ids=["hand", "jaxact"]
)
@pytest.mark.parametrize("new", ["reglu", "relu"])
def test_a_gated_unit_takes_a_gate_or_a_whole_unit(unit, new):
    swapped = jaxact.swap(lambda w, x: unit(x @ w[0], x @ w[1]), {"swiglu": new})
    assert_same_function(swapped, lambda w, x: RELU(x @ w[0]) * (x @ w[1]))


def with_backward(f, backward):
    g = jax.custom_vjp(f)
    g.defvjp(lambda x: (f(x), x), lambda x, t: (backward(x, t),))
    return g


reverse = with_backward(lambda x: x, lambda x, t: -t)


def test_a_reversed_gradient_stays_reversed():
    def build(f):
        return plain(lambda h: reverse(f(reverse(h) * 1)) + reverse(h))

    assert_same_function(jaxact.swap(build(RELU), {"relu": SIN}), build(SIN))


@slow
def test_a_rule_that_passes_several_arrays_on_stays():
    both = jax.custom_vjp(lambda a, b: (a, b))
    both.defvjp(lambda a, b: ((a, b), None), lambda _, t: (-t[0], 2 * t[1]))

    def build(f):
        return plain(lambda h: f(both(h, h)[0]) + 3 * f(h))

    assert_same_function(jaxact.swap(build(RELU), {"relu": SIN}), build(SIN))


@pytest.mark.parametrize(
    "f",
    [
        with_backward(lambda x: jnp.float32(x > 0), lambda x, t: t / (1 + x * x)),
        *(
            pytest.param(f, marks=slow)
            for f in (
                lambda x: x + lax.stop_gradient(RELU(x) - x),
                lambda x: x * lax.stop_gradient(jax.nn.sigmoid(x)),
                lambda x: x + lax.stop_gradient(jnp.round(x) - x),
                with_backward(RELU, lambda x, t: t * (x > 0) * (t > 0)),
                with_backward(RELU, lambda x, t: jnp.clip(t, -2, 2) * (x > 0)),
                with_backward(RELU, lambda x, t: (x > 0) * t / jnp.linalg.norm(t)),
                with_backward(jnp.tanh, lambda x, t: t),
                lambda x: jnp.maximum(x, 1e-9),
                lambda x: jnp.where(x > 0, x, 1e-20),
                lambda x: jnp.where(x > 1e-3, x, 0) * (x < 1e7),
                lambda x: x * jax.nn.sigmoid(x).astype("float8_e4m3fn").astype(x.dtype),
            )
        ),
    ],
)
def test_what_only_looks_like_an_activation_stays(f):
    swapped = jaxact.swap(plain(f))
    assert becomes(swapped) == {"0_formula": ""}
    assert kinds(swapped) == kinds(plain(f))


@slow
@pytest.mark.parametrize(
    "around",
    [
        lambda f: lambda x: f(x) + 1e-20,
        lambda f: lambda x: f(x + 1e-7) * 1.00001,
        lambda f: lambda x: f(x.astype("bfloat16").astype("float32")),
        lambda f: lambda x: f(x.astype("bfloat16")) * 0.995,
    ],
)
def test_what_stands_around_an_activation_stays(around):
    swapped = jaxact.swap(plain(around(jax.nn.softplus)), {"softplus": SIN})
    assert kinds(swapped) == kinds(plain(around(SIN)))


@slow
def test_a_custom_derivative_that_is_right_is_replaced():
    own = with_backward(jnp.tanh, lambda x, t: t * (1 - jnp.tanh(x) ** 2))
    assert becomes(jaxact.swap(plain(own))) == {"0_tanh": "jaxact.tanh"}


def test_a_layer_inside_a_custom_derivative_stays_or_is_refused():
    def model(w, x):
        return with_backward(lambda x: TANH(x @ W[0]), lambda x, t: 2 * t)(x)

    assert "custom derivative" in jaxact.swap(model).changes(W, X).layers[0].reason
    assert_same_function(jaxact.swap(model), model)
    with pytest.raises(ValueError, match=r"0_tanh at .*inside a custom derivative"):
        jaxact.swap(model, {"tanh": SIN})(W, X)


@slow
def test_an_implicit_derivative_after_a_layer_stays():
    def build(f):
        def model(w, x):
            b = f(x @ w[0]).sum() ** 2
            newton = lambda g, v: lax.stop_gradient(jnp.cbrt(b))  # noqa: E731
            return lax.custom_root(
                lambda v: v**3 - b, b, newton, lambda g, y: y / g(1.0)
            )

        return model

    assert_same_function(jaxact.swap(build(TANH), {"tanh": SIN}), build(SIN))


def test_a_checkpoint_stays_one_with_its_policy():
    def settings(f):
        (eqn,) = programs.opened(programs.trace(f, W, X)).eqns
        return programs.kind(eqn), eqn.params.get("policy")

    model = models.checkpointed(RELU)
    assert settings(jaxact.swap(model, {"relu": SIN})) == settings(model)


def test_softmaxes_norms_and_losses_stay():
    def build(f):
        def model(w, x):
            h = jax.nn.standardize(f(x @ w[0])) @ w[1]
            spread = jnp.maximum((h * h).mean(0) - h.mean(0) ** 2, 0)
            h = jax.nn.softmax(h * lax.rsqrt(spread + 1e-5))
            h = (e := jnp.exp(h @ w[2])) / e.sum(-1, keepdims=True)
            return (f(h @ w[0]) ** 2).mean()

        return model

    swapped = jaxact.swap(build(RELU), {"relu": SIN})
    assert becomes(swapped) == {"0_relu": "jnp.sin", "1_relu": "jnp.sin"}
    assert_close(swapped(W, X), build(SIN)(W, X))


@pytest.mark.parametrize("f", [jax.nn.relu, jax.nn.silu, jax.nn.gelu, jaxact.relu])
@pytest.mark.parametrize(
    "derive",
    [
        lambda f, x: jax.grad(lambda x: f(x).sum())(x),
        lambda f, x: jax.jvp(f, (x,), (x,))[1],
        pytest.param(lambda f, x: jax.linearize(jax.jit(f), x)[1](x), marks=slow),
        pytest.param(lambda f, x: jax.vjp(jax.checkpoint(f), x)[1](x), marks=slow),
        pytest.param(lambda f, x: jax.jit(jax.jacrev(jax.jit(f)))(x), marks=slow),
    ],
)
def test_a_model_that_differentiates_its_activation_is_refused(f, derive):
    def model(w, x):
        return derive(lambda x: f(x @ w[0]), x)

    with pytest.raises(NotImplementedError, match=r"jax.grad\(jaxact.swap"):
        jaxact.swap(model)(W, X)


def test_side_effects_happen_once_and_other_results_pass():
    count, seen = jax.new_ref(0), []

    def model(x, name):
        count[...] += 1
        jax.debug.callback(seen.append, x)
        return {"y": RELU(x), "name": name, "none": None}

    result = jaxact.swap(model, {"relu": jnp.negative})(jnp.float32(2), name="a")
    jax.effects_barrier()
    assert (result, count[...], seen) == ({"y": -2, "name": "a", "none": None}, 1, [2])


def test_a_compiled_model_is_compiled_once(caplog):
    swapped = jaxact.swap(models.compiled(RELU), {"relu": SIN})
    swapped(W, X)
    with jax.log_compiles():
        y = swapped(-W, X)
    assert "Compiling" not in caplog.text
    assert_close(y, models.compiled(SIN)(-W, X))


def on_a_mesh(kernel, like):
    is_new = jax.__version_info__ >= (0, 12)
    make = tpu.TensorCoreMesh if is_new else tpu.create_tensorcore_mesh
    return pl.kernel(kernel, like, mesh=make(axis_name="core", num_cores=1))


@pytest.mark.parametrize("launch", [pl.pallas_call, on_a_mesh])
def test_a_kernel_is_listed_and_left(launch):
    def kernel(x, y):
        y[...] = jaxact.relu(TANH(x[...]))

    def model(w, x):
        return TANH(launch(kernel, jax.ShapeDtypeStruct(x.shape, x.dtype))(x))

    changes = jaxact.swap(model).changes(W, X)
    assert [c.key for c in changes.layers] == ["0_tanh"]
    assert [skipped.reason for skipped in changes.skipped] == ["Pallas kernel"]


@slow
def test_the_tools_compose():
    swapped = jaxact.swap(three(jaxact.relu, TANH, RELU), {"2_relu": "elu"})
    layers = jaxact.diagnose(swapped, W, X).layers
    assert [(v.key, v.owner, v.scope) for v in layers] == [
        ("0_relu", "jaxact", "encoder"),
        ("1_tanh", "jax", "encoder/mlp"),
        ("2_elu", "jaxact", ""),
    ]
    assert all(layer.place.startswith(__file__) for layer in layers)
    twice = jaxact.swap(swapped, {"relu": SIN, "elu": COS})
    assert_same_function(twice, three(SIN, TANH, COS))
    (_, stats), captured = jaxact.capture(jaxact.monitor(swapped))(W, X)
    assert [*stats] == [*captured] == [layer.key for layer in layers]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: jaxact.swap(X), TypeError, "must be callable"),
        (lambda: jaxact.swap(RELU, X), TypeError, "must be a dict"),
        (lambda: jaxact.swap(RELU, {RELU: SIN}), TypeError, "by a string"),
        (lambda: jaxact.swap(RELU, {"relu": "gleu"}), ValueError, "Did you mean"),
        (lambda: jaxact.swap(RELU, {"relu": 3}), TypeError, "name or a callable"),
        (lambda: jaxact.swap(RELU, {"relu": jnp.sum})(X), ValueError, "input's shape"),
        (lambda: jaxact.swap(RELU, {"relu": "geglu"})(X), ValueError, "is gated"),
        (lambda: jaxact.swap(RELU, {"relu": "prelu"})(X), ValueError, "needs alpha"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
