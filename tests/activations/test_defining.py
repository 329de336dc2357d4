"""A user's own activation, made with public names alone."""

import inspect
import pickle
from typing import Annotated

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from mpmath import mp

import jaxact
from jaxact._probe.ulp import error, sweep
from jaxact.arguments import Axis, Domain, Input, Key, Mask, Positive
from tests.support.catalogue import normal, wide
from tests.support.models import kept


@jaxact.activation
def telu(z, sharpness=1.0):
    """A smooth rectifier."""
    return z * jnp.tanh(jnp.exp(jnp.minimum(sharpness * z, 20)))


def true_telu(z, sharpness=1.0):
    return z * np.tanh(np.exp(np.minimum(sharpness * z, 20)))


def test_it_is_a_function_like_the_built_in_ones():
    assert pickle.loads(pickle.dumps(telu)) is telu
    assert (telu.__name__, telu.__doc__) == ("telu", "A smooth rectifier.")
    assert str(inspect.signature(telu)) == "(z, sharpness=1.0)"
    assert "telu" not in jaxact.names()
    assert telu(z=3).weak_type
    with pytest.raises(TypeError, match=r"telu: `z` must be an array .* got the list"):
        telu([1.0])
    with pytest.raises(ValueError, match="telu: `sharpness` must be finite"):
        telu(1.0, np.inf)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
@pytest.mark.slow
def test_it_rounds_once(dtype, x64):
    x = sweep(dtype)
    y = telu(x, np.float32(1.5))
    assert y.dtype == x.dtype
    assert error(y, true_telu(wide(x), 1.5)).max() <= 0.6


def test_its_parameters_broadcast_and_get_a_gradient():
    x, sharpness = normal(5, 3), np.float32([0.5, 1, 2])
    np.testing.assert_allclose(telu(x, sharpness), true_telu(x, sharpness), 1e-5)
    up, down = (true_telu(wide(x), wide(sharpness) + h).sum(0) for h in (1e-6, -1e-6))
    gradient = jax.grad(lambda s: telu(x, s).sum())(sharpness)
    np.testing.assert_allclose(gradient, (up - down) / 2e-6, 1e-4)


def test_its_backward_pass_keeps_only_the_input():
    x = jax.ShapeDtypeStruct((7, 10), "bfloat16")
    assert kept(telu, x, 2.0) == 1 < kept(inspect.unwrap(telu), x, 2.0)


@pytest.mark.slow
def test_diagnose_gives_it_one_row_under_its_own_name():
    @jaxact.activation
    def relu(z, floor=0.0):  # It has a built-in's name, and calls two of them.
        return jaxact.relu(jaxact.tanh(z) - floor)

    x = abs(normal(40, 4)) * np.float32([1, 1, 1, -1])
    first, second = jaxact.diagnose(lambda x: telu(relu(x, 0.5)), x).layers
    assert (first.activation, second.activation, first.dead) == ("relu", "telu", 0.25)
    y = np.maximum(np.tanh(x) - 0.5, 0)
    assert (first.mean, second.mean) == pytest.approx((y.mean(), true_telu(y).mean()))
    assert first.saturated > np.mean(y == 0)  # It is flat on the right too.


def test_diagnose_looks_inside_one_that_combines_entries():
    centered = jaxact.activation(lambda z: jaxact.relu(z - z.mean()))
    assert [
        row.activation for row in jaxact.diagnose(centered, normal(9, 4)).layers
    ] == ["relu"]


def test_it_may_close_over_a_learned_value():
    def loss(weight):
        return jaxact.activation(lambda z: jnp.sin(weight * z))(jnp.array(2.0))

    for gradient in jax.grad(loss), jax.jit(jax.grad(loss)), jax.grad(jax.jit(loss)):
        assert gradient(0.25) == pytest.approx(2 * np.cos(0.5))


def test_it_may_hold_a_custom_vjp():
    spike = jax.custom_vjp(lambda z: jnp.sign(z))
    spike.defvjp(lambda z: (spike(z), None), lambda _, g: (3 * g,))
    scaled = jaxact.activation(lambda z, gain=1.0: spike(gain * z))
    assert jax.grad(scaled)(1.0, 2.0) == jax.jit(jax.grad(scaled))(1.0, 2.0) == 6
    assert jax.grad(lambda x: jaxact.step(x, 0.5, surrogate=spike))(1.0) == 3


def test_declared_roles():
    @jaxact.activation
    def noisy(
        seed: Key,
        a,
        b: Input,
        keep: Mask = None,
        *,
        along: Axis = -1,
        degree: int = 1,
        mode="sum",
        negate=False,
        limit: Positive | None = None,
    ):
        y = jnp.where(True if keep is None else keep, a * b, 0) ** degree
        y = getattr(jnp, mode)(y, along) + 0 * jax.random.normal(seed, dtype=a.dtype)
        y = y if limit is None else jnp.minimum(y, limit)
        return -y if negate else y

    key, x = jax.random.key(0), jnp.array([[1, 2, 3]], "bfloat16")
    y = noisy(key, x, 2.0, np.array([True, True, False]), degree=2, negate=True)
    assert (y.tolist(), y.dtype) == ([-20], jnp.bfloat16)
    assert noisy(key, x, x, along=[0, 1], mode="max", limit=5) == 5
    with pytest.raises(ValueError, match="`limit` must be positive"):
        noisy(key, x, x, limit=0)
    with pytest.raises(ValueError, match="`degree` must be a Python int"):
        noisy(key, x, x, degree=x)


def test_a_name_gives_no_role():
    scaled = jaxact.activation(lambda t, x=1.0, axis=1.0, key=1.0: t * x * axis * key)
    assert jax.grad(scaled, (1, 2, 3))(1.0, 2.0, 3.0, 4.0) == (12, 8, 6)


def test_a_domain_of_ones_own():
    @jaxact.activation
    def mix(
        z, share: Annotated[float, Domain("in (0, 1)", lambda v: (v > 0) & (v < 1))]
    ):
        return share * z

    with pytest.raises(ValueError, match=r"mix: `share` must be in \(0, 1\), got 2"):
        mix(1.0, 2)
    y = jax.jit(mix)(jnp.ones(2), jnp.array([0.5, 2]))
    np.testing.assert_array_equal(y, [0.5, np.nan])


CHAINED = Domain("in (0, 1)", lambda v: 0 < v < 1)
MISNAMED = Domain("finite", lambda v: v == v, not_below="lo")


@pytest.mark.parametrize(
    ("signature", "error", "message"),
    [
        ("", TypeError, "has no input"),
        ("*zs", TypeError, "Name each one"),
        ("z, **more", TypeError, "Name each one"),
        ("*, z", TypeError, "comes first, so it is the input"),
        ("z: Positive", TypeError, "comes first, so it is the input"),
        ("z, a: 'Positiv' = 1.0", TypeError, "cannot be read.*Positiv"),
        ("z, a: Annotated[float, 'positive'] = 1.0", TypeError, "jaxact.arguments"),
        ("z, a: Annotated[float, Positive] = 1.0", TypeError, "jaxact.arguments"),
        ("z, a: Annotated[float, CHAINED] = 0.5", TypeError, "Join its comparisons"),
        ("z, low, a: Annotated[float, MISNAMED]", TypeError, "refers to 'lo'"),
        ("z, a: Positive = -1.0", ValueError, "`a` must be positive"),
        ("z, a=[1.0]", TypeError, "`a` must be an array or a number"),
    ],
)
def test_a_mistake_is_refused_at_definition(signature, error, message):
    namespace = dict(globals())
    exec(f"def f({signature}): pass", namespace)
    with pytest.raises(error, match=f"f:? .*{message}"):
        jaxact.activation(namespace["f"])


@pytest.mark.parametrize(
    ("define", "error", "message"),
    [
        (lambda: jaxact.activation(keeps="all"), ValueError, "must be one of"),
        (lambda: jaxact.activation(claims={}), TypeError, "jaxact.Claims"),
        (lambda: jaxact.activation(jaxact.Claims()), TypeError, "options are keywords"),
        (lambda: jaxact.activation(sharpness=Positive), TypeError, "sharpness"),
        (lambda: jaxact.Claims(range=(1, 0)), ValueError, "low, high"),
        (lambda: jaxact.Claims(bounds=5), ValueError, "3 numbers"),
        (lambda: jaxact.Claims(symmetry="Odd"), ValueError, '"odd" or "even"'),
        (
            lambda: jaxact.activation(claims=jaxact.Claims(params={"b": 1}))(
                lambda z: z
            ),
            TypeError,
            "no argument `b`",
        ),
        (lambda: jaxact.derivatives(jnp.cos)(lambda z, a: z), TypeError, "needs 2"),
        (lambda: jaxact.activation(lambda z: None)(1.0), TypeError, "its result"),
    ],
)
def test_bad_options(define, error, message):
    with pytest.raises(error, match=message):
        define()


def test_hand_written_derivatives():
    @jaxact.activation
    @jaxact.derivatives(
        lambda z, rate, negate: rate * jnp.exp(rate * z) * (-1 if negate else 1),
        lambda z, rate, negate: z * jnp.exp(rate * z) * (-1 if negate else 1),
        None,
    )
    def decay(z, rate=1.0, *, negate=False):
        return jnp.expm1(rate * z) * (-1 if negate else 1)

    tail = float(mp.exp(-40))  # Differentiating expm1 itself gives 0.
    for jacobian in jax.jacfwd, jax.jacrev:
        found = jacobian(lambda z, rate: decay(z, rate=rate, negate=True), (0, 1))(
            -20.0, 2.0
        )
        np.testing.assert_allclose(found, [-2 * tail, 20 * tail], 1e-5)
    np.testing.assert_allclose(jax.hessian(decay)(-40.0), tail, 1e-5)


@pytest.mark.parametrize("outer", [jaxact.activation, lambda fn: fn])
@pytest.mark.parametrize("wrap", [jax.jit, lambda fn: fn])
def test_a_value_that_derivatives_close_over_gets_its_gradient(outer, wrap):
    def loss(w, x):
        shifted = jaxact.derivatives(lambda z: 7.0)(lambda z: z + w**2)
        return outer(shifted)(x).sum()

    in_w, in_x = wrap(jax.grad(loss, (0, 1)))(3.0, jnp.ones(2))
    assert (in_w, in_x.tolist()) == (12, [7, 7])


def test_a_partial_that_closes_over_a_traced_value_is_refused():
    def loss(w):
        scaled = jaxact.derivatives(lambda z: w)(lambda z: w * z)
        return jaxact.activation(scaled)(2.0)

    assert jax.jit(loss)(3.0) == 6
    with pytest.raises(TypeError, match="Make that value an argument"):
        jax.grad(loss)(3.0)
