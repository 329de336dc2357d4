"""What `diagnose` sees through, what it refuses, and what it leaves as it was."""

import contextlib
import inspect

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxact
from tests.diagnose.reference import (
    assert_measures,
    assert_relu,
    assert_same,
    assert_tanh,
    normal,
)

X = normal(6, 6) - np.float32([0, 9, 0, 0, 0, 0])
W = normal(6, 6, seed=1)


def model(x, w=W):
    return jaxact.tanh(jaxact.relu(x) @ w)


def assert_model(report, x=X, w=W):
    first, second = report.layers
    assert_relu(first, x)
    assert_tanh(second, np.maximum(x, 0) @ w)


def with_custom_vjp(f):
    wrapped = jax.custom_vjp(lambda x: f(x))
    wrapped.defvjp(lambda x: (f(x), None), lambda _, g: (g,))
    return wrapped


@pytest.mark.parametrize("wrap", [jax.jit, jax.checkpoint, jax.vmap, with_custom_vjp])
@pytest.mark.slow
def test_it_sees_through_a_wrapper_that_has_already_run(wrap):
    wrapped = wrap(model)
    wrapped(X)
    report = jaxact.diagnose(wrapped, X)
    assert_model(report)
    line = inspect.getsourcelines(model)[1] + 1
    assert [layer.place for layer in report.layers] == [f"{__file__}:{line}"] * 2


def test_it_works_with_jit_disabled():
    with jax.disable_jit():
        assert_model(jaxact.diagnose(model, X))


def test_equal_programs_keep_their_own_places():
    first = jaxact.diagnose(lambda x: jaxact.relu(x), X).layers[0].place
    second = jaxact.diagnose(lambda x: jaxact.relu(x), X).layers[0].place
    assert int(second.rpartition(":")[2]) == int(first.rpartition(":")[2]) + 1


@pytest.mark.parametrize("reverse", [False, True])
def test_scan_gives_one_entry_for_each_iteration(reverse):
    weights = normal(3, 6, 6, seed=2)

    def deep(x, bias):
        def layer(h, w):
            h = jaxact.relu(h @ w + bias)
            return h, h

        _, stacked = lax.scan(layer, x, weights, reverse=reverse)
        return jaxact.relu(stacked[0] - 1)

    *layers, last = jaxact.diagnose(deep, X, jnp.float32(0.5)).layers
    h, outputs = X, {}
    for layer, n in zip(layers, [2, 1, 0] if reverse else [0, 1, 2], strict=True):
        assert layer.iteration == (n,)
        assert_relu(layer, h @ weights[n] + 0.5)
        h = outputs[n] = np.maximum(h @ weights[n] + 0.5, 0)
    assert_relu(last, outputs[0] - 1)


def test_a_cond_in_nested_loops_reports_the_branches_taken():
    def inner(i, x):
        return lax.switch(i, [jaxact.relu, lambda x: x - 0.5, jaxact.tanh], x)

    def looped(x):
        return lax.fori_loop(0, 2, lambda _, x: lax.fori_loop(0, 3, inner, x), x)

    layers = jaxact.diagnose(looped, X).layers
    assert [(layer.activation, layer.iteration) for layer in layers] == [
        ("relu", (0, 0)),
        ("tanh", (0, 2)),
        ("relu", (1, 0)),
        ("tanh", (1, 2)),
    ]
    assert_relu(layers[2], np.tanh(np.maximum(X, 0) - 0.5))


def test_reports_merge_across_branches():
    def branching(flag, x):
        return jaxact.relu(lax.cond(flag, jaxact.tanh, lambda x: x, x))

    off, on = (jaxact.diagnose(branching, jnp.array(f), X) for f in (False, True))
    assert [layer.activation for layer in off.layers] == ["relu"]
    tanh, relu = off.merge(on).layers
    assert_tanh(tanh, X)
    assert_relu(relu, np.concatenate([X, np.tanh(X)]))


def test_vmap_keeps_the_units_where_the_model_has_them():
    # Square, so that no shape gives the answer away.
    assert_model(jaxact.diagnose(jax.vmap(jax.jit(model), in_axes=1), X.T))
    cube = normal(6, 6, 6) + X[None]
    nested = jax.vmap(jax.vmap(jaxact.relu, in_axes=1), in_axes=2)
    assert_relu(*jaxact.diagnose(nested, cube.transpose(2, 1, 0)).layers, cube)


def test_vmap_over_parameters():
    alpha = np.float32(normal(6, 6, seed=3) > 0) / 2  # channels × members
    ensemble = jax.vmap(jaxact.prelu, in_axes=(None, 1))
    slope = np.where(X < 0, alpha.T[:, None], 1)
    (layer,) = jaxact.diagnose(ensemble, X, alpha).layers
    assert_measures(layer, X * slope, slope, slope == 0)


def test_vmap_over_a_surrogate():
    threshold = np.float32([0, -9, 1, 2, 3, 4])

    def spikes(x):
        return jaxact.step(x, threshold, surrogate=jaxact.hard_tanh)

    (layer,) = jaxact.diagnose(jax.vmap(spikes, in_axes=1), X.T).layers
    inside = abs(X - threshold) <= 1
    assert_measures(layer, threshold <= X, inside, ~inside)


@pytest.mark.parametrize(
    "fn", [jaxact.relu, jaxact.activation(lambda z: z * (z > 0).astype(z.dtype))]
)
def test_no_form_hides_its_units_from_vmap(fn):
    with jaxact.portable():
        assert_relu(*jaxact.diagnose(jax.vmap(fn, in_axes=1), X.T).layers, X)


@pytest.mark.slow
def test_equinox_models():
    mlp = eqx.nn.MLP(6, 2, 6, 2, activation=jaxact.relu, key=jax.random.key(0))
    report = jaxact.diagnose(lambda m, x: jax.vmap(m)(x), mlp, X)
    h = X
    for layer, linear in zip(report.layers, mlp.layers[:2], strict=True):
        h = h @ np.asarray(linear.weight).T + np.asarray(linear.bias)
        assert_relu(layer, h)
        h = np.maximum(h, 0)
    assert_same(jaxact.diagnose(eqx.filter_jit(eqx.filter_vmap(mlp)), X), report)
    assert jaxact.diagnose(mlp, X[0]).layers[0].shape == (6,)


def test_an_equinox_model_has_the_gradients_of_jax_nn():
    def gradients(activation):
        mlp = eqx.nn.MLP(6, 2, 6, 1, activation=activation, key=jax.random.key(0))
        step = eqx.filter_jit(eqx.filter_grad(lambda m: jax.vmap(m)(X).sum()))
        return step(mlp).layers[0].weight

    expected = gradients(jax.nn.silu)
    np.testing.assert_allclose(gradients(jaxact.silu), expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    "wrap", [lambda f: f, lambda f: lambda x: jax.jit(lambda x: f(x))(x)]
)
def test_it_reflects_what_the_model_closes_over_now(wrap):
    state = {"shift": 0.0, "bias": np.zeros((6, 6), np.float32)}
    closure = wrap(lambda x: jaxact.relu(x + state["bias"] + state["shift"]))
    for change in (
        lambda: None,
        lambda: state["bias"].fill(-1),
        lambda: state.update(bias=jnp.asarray(W)),
        lambda: state.update(bias=jnp.asarray(-W)),
        lambda: state.update(shift=1.0),
    ):
        change()
        (layer,) = jaxact.diagnose(closure, X).layers
        assert_relu(layer, X + state["bias"] + state["shift"])


def test_it_reflects_a_change_in_a_surrogates_derivative_alone():
    def spiking(gain):
        surrogate = jax.custom_jvp(lambda x: x)
        surrogate.defjvps(lambda t, *_: gain * t)
        return lambda x: jaxact.step(x, surrogate=surrogate)

    slopes = [jaxact.diagnose(spiking(g), X).layers[0].mean_slope for g in (1.0, 2.0)]
    assert slopes == [1, 2]


def test_new_parameters_do_not_compile_again(caplog):
    def scanned(w):
        return lambda x: lax.scan(lambda h, _: (model(h, w), None), x, length=1)

    jaxact.diagnose(scanned(W), X)
    with jax.log_compiles():
        assert_model(jaxact.diagnose(scanned(-W), X), w=-W)
        assert "Compiling" not in caplog.text
        jaxact.diagnose(scanned(W), X[:2])
        assert "Compiling" in caplog.text


def test_compiled_programs_stay_as_they_were():
    def text():
        return jax.jit(lambda x: model(x)).lower(X).as_text()

    before = text()
    jaxact.diagnose(model, X)
    assert text() == before


def test_mutable_arrays_are_not_changed():
    count = jax.new_ref(jnp.ones(()))

    def counting(x):
        count[...] += 1
        return jaxact.relu(x + count[...])

    assert_relu(*jaxact.diagnose(counting, X).layers, X + 2)
    assert count[...] == 1


def in_callback(x):
    return jax.pure_callback(jaxact.relu, jax.ShapeDtypeStruct(x.shape, x.dtype), x)


def in_export(x):
    return jax.export.export(jax.jit(jaxact.relu))(X).call(x)


def in_solver(x):
    return lax.custom_linear_solve(lambda v: v, x, lambda _, b: jnp.tanh(b))


def in_root(x):
    return lax.custom_root(jaxact.tanh, x, lambda f, x: x - f(x), lambda _, y: y)


@pytest.mark.parametrize(
    ("hidden", "message"),
    [
        (in_callback, "cannot see into the pure_callback"),
        (in_export, "cannot see into the call_exported"),
        (in_solver, r"inside the custom_linear_solve at .*test_programs.py:\d+"),
        (jax.grad(lambda x: jnp.tanh(x @ W).sum()), "forward pass alone"),
        (jax.grad(lambda x: jax.jit(model)(x).sum()), "forward pass alone"),
        (lambda x: jax.jvp(jaxact.relu, (x,), (x,)), "forward pass alone"),
    ],
)
def test_what_it_cannot_see_is_an_error(hidden, message):
    with pytest.raises(NotImplementedError, match=message):
        jaxact.diagnose(lambda x: hidden(jaxact.tanh(x)), X)


def test_a_root_finder_is_seen_into_or_refused():
    """Which of the two depends on the release of JAX."""
    with contextlib.suppress(NotImplementedError):
        assert_tanh(*jaxact.diagnose(in_root, X).layers, X)


def test_loops_without_activations_are_just_run():
    def looping(x):
        x = lax.while_loop(lambda x: x.max() > 1, lambda x: x / 2, x)
        return jaxact.relu(jaxact.sparsemax(x) - 0.1)

    assert [layer.activation for layer in jaxact.diagnose(looping, X).layers] == [
        "relu"
    ]


def test_under_jit_it_points_to_monitor():
    with pytest.raises(TypeError, match="monitor"):
        jax.jit(lambda x: jaxact.diagnose(model, x))(X)


def test_a_shaped_activation_reports_the_one_inside():
    shaped = jaxact.meanfield.Shaped(jaxact.relu, 2.0, 1.0, -0.5, 3.0)
    (layer,) = jaxact.diagnose(shaped, X).layers
    assert_relu(layer, 2 * X + 1)


@pytest.mark.parametrize("relu", [jax.nn.relu, jaxact.relu])
@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.slow
def test_a_mapped_cond_measures_each_branch_on_its_own_examples(relu, dense):
    x, w = normal(40, 6), normal(6, 6, seed=1) if dense else np.eye(6, dtype="f")

    def model(x):
        def branch(f):
            return lambda x: f(x @ w if dense else x)

        return jax.nn.relu(lax.cond(x[0] > 0, branch(jnp.tanh), branch(relu), x))

    off, on, after = jaxact.diagnose(jax.vmap(model), x).layers
    h, taken = x @ w, x[:, 0] > 0
    assert_relu(off, h[~taken])
    assert_tanh(on, h[taken])
    assert_relu(after, np.where(taken[:, None], np.tanh(h), np.maximum(h, 0)))


@pytest.mark.slow
def test_a_mapped_switch_under_two_maps_with_a_loop_and_padding():
    x, real = normal(6, 6, 6), np.arange(6) < 5
    index = np.arange(36).reshape(6, 6) % 5 // 3

    def looped(x):
        return lax.fori_loop(0, 1, lambda _, x: jnp.tanh(x), x)

    def model(x, index):
        return lax.switch(index, [jax.nn.relu, looped, jax.nn.elu], x)

    mapped = jax.vmap(jax.vmap(model), in_axes=1)
    relu, tanh = jaxact.diagnose(mapped, x, index, example_mask=real).layers
    assert_relu(relu, x[(index == 0) & real[:, None]])
    assert_tanh(tanh, x[(index == 1) & real[:, None]])


def test_a_partly_frozen_input_is_no_branch():
    def model(x, n):
        return jnp.tanh(jnp.where(n == 0, x, lax.stop_gradient(x)))

    x = normal(40, 6)
    assert_tanh(*jaxact.diagnose(jax.vmap(model), x, np.arange(40) % 2).layers, x)
