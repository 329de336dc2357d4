"""What every activation accepts and refuses."""

import functools
import inspect
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxact
from jaxact._activations import RECORDS
from tests.support.catalogue import (
    ELEMENTWISE,
    PARAMETERIZED,
    each,
    normal,
    other_settings,
    unary,
    wide,
)

FLOATS = ["float64", "float32", "bfloat16", "float16", "float8_e4m3fn", "float8_e5m2"]


def traced(fn, x):
    """The type of the result, without compiling."""
    return jax.make_jaxpr(fn)(x).out_avals[0]


@each(RECORDS)
@pytest.mark.slow
def test_floats_keep_their_dtype_and_weak_type(record, x64):
    for dtype in FLOATS:
        result = traced(unary(record), np.ones((3, 2), dtype))
        assert (result.dtype, result.weak_type) == (np.dtype(dtype), False)
    assert traced(unary(record), jnp.full((3, 2), 0.5)).weak_type


@each(RECORDS)
@pytest.mark.slow
def test_integers_and_bools_become_the_default_float(record):
    keeps = record.func in (jaxact.identity, jaxact.relu)
    for dtype in "int32", "uint8", "bool":
        expected = dtype if keeps and dtype != "bool" else "float32"
        assert traced(unary(record), np.ones(2, dtype)).dtype == expected
    x = np.array([0, 200], np.uint8)  # Negating it as an integer would wrap.
    results = jax.jit(lambda x: (unary(record)(x), unary(record)(x.astype(float))))(x)
    np.testing.assert_array_equal(*results)


@each(ELEMENTWISE)
@pytest.mark.slow
def test_python_and_numpy_scalars(record):
    y = record(0.75)
    assert (isinstance(y, jax.Array), y.shape, y.weak_type) == (True, (), True)
    plain = jaxact.textbook(record.name, **record.keywords)
    assert float(y) == pytest.approx(float(plain(0.75)), rel=1e-5)
    assert not traced(record, np.float32(0.75)).weak_type
    assert traced(record, 3).weak_type


@each(RECORDS)
@pytest.mark.slow
def test_empty_arrays(record):
    def both(x):
        y, pull_back = jax.vjp(unary(record), x)
        return pull_back(y)[0]

    inputs = [np.ones((0, 4), np.float32), np.ones((4, 0), np.float32)]
    results = jax.jit(lambda xs: [both(x) for x in xs])(inputs)
    assert [y.shape for y in results] == [x.shape for x in inputs]


@each(RECORDS)
def test_anything_else_is_a_type_error_with_a_repair(record):
    refused = [
        ([1.0, 2.0], r"list \[1.0, 2.0\]. Convert it with jnp.asarray"),
        ("1", "str '1'. Pass a number"),
        (None, "None. Pass a number"),
        (np.array(["a"]), "dtype <U1. Convert it"),
        (jax.random.key(0), "key<fry>. Pass the data"),
    ]
    for value, message in refused:
        with pytest.raises(TypeError, match=f"{record.name}: .* got .*{message}"):
            unary(record)(value)


@each(PARAMETERIZED)
@pytest.mark.slow
def test_parameters_align_get_a_gradient_and_never_widen(record):
    x = normal(4096, 3, 2, dtype="bfloat16")
    scalars = other_settings(record, 0.9)
    arrays = {name: np.full((3, 1), v, np.float32) for name, v in scalars.items()}
    weights = np.abs(normal(*x.shape)) * np.array([1, 0.25], np.float32)
    weights = weights.astype("bfloat16")

    @jax.jit
    def run(x, params):
        y, pull_back = jax.vjp(lambda params: unary(record, **params)(x), params)
        return y, pull_back(weights.astype(y.dtype))[0]

    y, gradients = run(x, arrays)
    y32, expected = run(x.astype("float32"), scalars)
    assert y.dtype == jnp.bfloat16
    np.testing.assert_allclose(wide(y), y32, 2**-8, 1e-6)
    for name, gradient in gradients.items():
        assert (gradient.shape, gradient.dtype) == ((3, 1), np.float32)
        np.testing.assert_allclose(gradient.sum(), expected[name], 1e-4, 1e-3)


@each([r for r in PARAMETERIZED if r.claims.textbook])
@pytest.mark.slow
def test_parameter_derivatives_match_the_plain_formula(record, x64):
    x, params = normal(64, dtype="float64"), other_settings(record, 0.9)

    @functools.partial(jax.jit, static_argnums=0)
    def two_orders(lookup, x, params):
        def loss(both):
            inputs = [both[0]] * len(record.definition.inputs)
            return jnp.sin(lookup(record.name, **both[1])(*inputs)).sum()

        return jax.jvp(jax.grad(loss), ((x, params),), ((x, params),))

    ours, plain = (two_orders(f, x, params) for f in (jaxact.get, jaxact.textbook))
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, 1e-9, 1e-11), ours, plain
    )


@each([r for r in ELEMENTWISE if r.definition.parameters])
@pytest.mark.slow
def test_parameter_gradients_are_never_nan(record):
    x = np.array([0, 1e-30, 1e4, 1e19, 3e38, np.inf], np.float32)
    params = other_settings(record, 0.9)
    gradient = jax.grad(lambda params, x: record(x, **params))
    found = jax.jit(jax.vmap(gradient, (None, 0)))(params, np.concatenate([x, -x]))
    assert not np.isnan(list(found.values())).any()


@each(PARAMETERIZED)
def test_bad_parameters(record):
    x = jnp.ones((2, 3))
    for name, good in other_settings(record, 0.9).items():
        for bad in np.nan, np.array([good, np.nan, good]):
            with pytest.raises(ValueError, match=f"{record.name}: `{name}` must be"):
                unary(record, **{name: bad})(x)
        for shape in (2,), (1, 2, 3):
            with pytest.raises(ValueError, match=f"`{name}` has shape"):
                unary(record, **{name: np.full(shape, good)})(x)
        with pytest.raises(TypeError, match=f"`{name}` must be an array or a number"):
            unary(record, **{name: [good]})(x)


@pytest.mark.parametrize(
    ("name", "params", "message"),
    [
        ("celu", {"alpha": 0}, "positive"),
        ("softplus", {"beta": -1.0}, "positive"),
        ("soft_cap", {"cap": jnp.zeros(())}, "positive"),
        ("gumbel_softmax", {"temperature": -1.0}, "at least 0"),
        ("soft_cap", {"cap": 1e39}, "which float32 holds as inf"),
        ("softplus", {"beta": np.full(3, 1e-38)}, "which float32 holds as 0"),
        ("alpha_dropout", {"rate": 1 - 1e-9}, "which float32 holds as 1"),
        ("gumbel_softmax", {"temperature": np.ones(3)}, "same all along a row"),
        ("squareplus", {"b": -1.0}, "at least 0"),
        ("soft_shrink", {"threshold": -0.5}, "at least 0"),
        ("elu", {"alpha": np.inf}, "finite"),
        ("alpha_dropout", {"rate": 1.0}, r"in \[0, 1\)"),
        ("entmax", {"alpha": 0.5}, "from 1 to"),
        ("entmax", {"alpha": np.full(3, 1.5)}, "same all along a row"),
        ("hard_tanh", {"min_val": 2.0}, "must not be above"),
        ("rrelu", {"lower": 0.5, "upper": 0.25}, "must not be above"),
        ("gelu", {"approximate": "none"}, "True or False.* Pass False"),
        ("geglu", {"approximate": "tanh"}, "True or False.* Pass True"),
        ("gumbel_softmax", {"hard": "yes"}, "True or False"),
        ("softmax", {"axis": 2}, "does not fit"),
        ("softmax", {"axis": (1, -1)}, "each axis once"),
        ("softmax", {"axis": 1.0}, "must be an int"),
        ("softmax", {"where": np.ones(2, bool)}, "does not broadcast"),
        ("softmax", {"sink": np.ones(3)}, "same all along a row"),
        ("softmax", {"sink": np.ones((2, 1)), "axis": 0}, "same all along a row"),
        ("swiglu", {"limit": 0}, "positive"),
        ("swiglu", {"offset": np.inf}, "finite"),
        ("snake", {"beta": 0.0}, "not 0"),
        ("glu", {}, "cannot halve"),
        ("glu", {"axis": 2}, "must be one axis"),
    ],
)
def test_values_outside_the_domain(name, params, message):
    record = next(r for r in RECORDS if r.name == name)
    for transform in lambda fn: fn, jax.jit:
        with pytest.raises(ValueError, match=f"{name}: .*{message}"):
            transform(unary(record, **params))(jnp.ones((2, 3)))


def test_misplaced_arguments():
    x = jnp.ones(2)
    with pytest.raises(TypeError, match="must be a PRNG key"):
        jaxact.rrelu(x, jax.random.key(0))
    with pytest.raises(TypeError, match="must be boolean"):
        jaxact.softmax(x, where=x)
    with pytest.raises(TypeError, match=r"no argument `dim`. It takes x, axis, where"):
        jaxact.softmax(x, dim=0)
    with pytest.raises(TypeError, match="`surrogate` must be a function"):
        jaxact.step(x, surrogate=3)
    with pytest.raises(TypeError, match=r"prelu: missing .*alpha.* It takes x, alpha"):
        jaxact.prelu(x)
    assert jaxact.prelu(alpha=0.5, x=-x).tolist() == [-0.5, -0.5]


@each(RECORDS)
def test_functions_pickle_and_document_themselves(record):
    function = record.func
    assert pickle.loads(pickle.dumps(function)) is function
    assert ">>>" in function.__doc__
    first, *others = inspect.signature(function).parameters
    assert first in ("x", "y", "p", "gate", "key")
    assert all(f"{name}: " in function.__doc__ for name in others)
