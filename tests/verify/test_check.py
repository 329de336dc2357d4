"""The checker itself: it must catch each planted fault, and no sound function."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxact
from jaxact.testing import _search, assert_accurate, check_activation
from jaxact.testing._parameters import Parameters
from tests.verify.planted import (
    clip_at_10,
    quantized,
    safe_log,
    two_values,
    with_backward,
    with_slope,
)


def only_in(dtype, faulty, sound=jnp.tanh):
    return lambda x: faulty(x) if x.dtype == dtype else sound(x)


def sech2(x):
    return 1 - jnp.tanh(x) ** 2


def wrong_eagerly(x):
    return jnp.tanh(x) * (1.0 if isinstance(x, jax.core.Tracer) else 1.01)


NOT_LINEAR = {
    "cotangent ignored": with_backward(lambda slope, g: slope),
    "cotangent's size": with_backward(lambda slope, g: slope * abs(g)),
    "cotangent's sign": with_backward(lambda slope, g: slope * jnp.sign(g)),
    "cotangent clipped": with_backward(lambda slope, g: slope * jnp.clip(g, -1, 1)),
    "loss scale clipped": with_backward(clip_at_10),
    "cotangents mixed": with_backward(lambda slope, g: slope * g.mean()),
}


FAULTS = {
    "overflow": (lambda x: jnp.log(1 + jnp.exp(x)), "non-finite value in float32"),
    "inf over inf": (
        lambda x: jnp.exp(x) / (1 + jnp.exp(x)),
        "non-finite value in float32",
    ),
    "overflow in float16 only": (
        lambda x: jnp.clip(x, -300, 300) ** 2 / (1 + jnp.abs(x)),
        "non-finite value in float16",
    ),
    "overflow to a finite result": (
        lambda x: x * jax.lax.rsqrt(1 + jnp.clip(x, -1e30, 1e30) ** 2),
        "(?s)(wrong value|non-finite slope) in float.*Overflow",
    ),
    "wrong in bfloat16 only": (
        only_in(jnp.bfloat16, jax.nn.sigmoid),
        "wrong value in bfloat16",
    ),
    "unguarded where": (
        lambda x: jnp.where(x > 0, x, jnp.expm1(x)),
        "non-finite slope in float32 .* expected 1, got nan",
    ),
    "unguarded where, in float64 too": (
        lambda x: jnp.where(x > 1, jnp.sqrt(x), x),
        "non-finite slope .* expected 1, got nan",
    ),
    "NaN slope at 0": (
        lambda x: jnp.sqrt(jnp.tanh(x) ** 2),
        "non-finite slope .* at x = 0,",
    ),
    "NaN slope at 1.37": (
        with_slope(jnp.tanh, lambda x: jnp.where(x == 1.37, jnp.nan, sech2(x))),
        "non-finite slope in float32 .* at x = 1.37,",
    ),
    "NaN value at 0": (lambda x: jnp.tanh(x) / x, "non-finite value .* at x = 0,"),
    "slope off by 0.01%": (
        with_slope(jnp.tanh, lambda x: 1.0001 * sech2(x)),
        "not its derivative: at x = 0, expected 1, got 1.0001",
    ),
    "slope wrong in the left tail": (
        with_slope(jnp.tanh, lambda x: jnp.where(x < -6, 0, sech2(x))),
        "not its derivative: at x = -8,",
    ),
    "slope wrong in the right tail": (
        with_slope(jax.nn.relu, lambda x: (x > 0) & (x < 5000)),
        "not its derivative: .* expected 1, got 0",
    ),
    "slope 0 at one smooth point": (
        lambda x: jnp.sign(x) * jnp.log1p(abs(x)),
        "not its derivative: at x = 0, expected 1, got 0",
    ),
    "slope wrong in float16 only": (
        only_in(jnp.float16, with_slope(jnp.tanh, lambda x: 2 * sech2(x))),
        "wrong slope in float16",
    ),
    "wrong backward pass": (with_backward(lambda s, g: -s * g), "expected 1, got -1"),
    **{name: (fn, "not linear in its cotangent") for name, fn in NOT_LINEAR.items()},
    "stopped gradient": (
        lambda x: x * jax.lax.stop_gradient(jax.nn.sigmoid(x)),
        "not its derivative",
    ),
    "undeclared surrogate": (
        functools.partial(jaxact.step, surrogate=jnp.tanh),
        "declare a surrogate",
    ),
    "widened dtype": (
        lambda x: np.float32(2) * jnp.tanh(x),
        r"expected bfloat16\[3\], got float32\[3\]",
    ),
    "boolean result": (lambda x: x > 0, r"got bool\[3\]"),
    "flattened": (lambda x: jnp.tanh(x).ravel(), r"expected float32\[\], got .*\[1\]"),
    "not elementwise": (lambda x: x - x.mean(), "not elementwise"),
    "Python branch": (lambda x: x if x > 0 else 0 * x, "fails under jit"),
    "jax.nn.gelu": (jax.nn.gelu, "non-finite slope"),
}


@pytest.mark.parametrize("name", FAULTS)
@pytest.mark.slow
def test_the_sweep_alone_catches_each_planted_fault(name, monkeypatch):
    monkeypatch.setattr(_search, "explore", lambda *_: None)  # So, on every run.
    fn, message = FAULTS[name]
    with pytest.raises(AssertionError, match=message):
        check_activation(fn)


@pytest.fixture
def sweep_alone(monkeypatch):
    monkeypatch.setattr(_search, "explore", lambda *_: None)


def first_half(x):
    half = x.shape[-1] // 2
    return jnp.concatenate([jnp.tanh(x[..., :half]), x[..., half:]], -1)


def vmapped_badly(x):
    fn = jax.custom_batching.custom_vmap(lambda x: x)
    fn.def_vmap(lambda size, batched, x: (x * 1.01, True))
    return with_slope(fn, jnp.ones_like)(x)


def with_value_under_grad(value):
    fn = jax.custom_jvp(lambda x: x)
    fn.defjvp(lambda x, t: (value(*x), *t))
    return fn


def in_float32(faulty):
    return only_in(jnp.float32, faulty, jnp.positive)


FEW = {"dtypes": "float32", "domain": (1, 1.9)}
ONE_OF_EACH = {
    "dtype": (lambda x: x.astype("float16"), r"got float16\[3\]"),
    "no scalar": (jnp.atleast_1d, r"expected float32\[\], got float32\[1\]"),
    "empty": (lambda x: x + 0 * x.max(), r"fails under jit on float32\[0\]"),
    "position": (first_half, "not elementwise: at x = .* alone"),
    "late position": (
        lambda x: jnp.where(jnp.arange(x.size).reshape(x.shape) > 99, x, 2 * x),
        "not elementwise: at x = .* alone",
    ),
    "rows": (
        lambda x: x - x.mean(0) if x.ndim > 1 else x,
        "not elementwise: .* in another",
    ),
    "IndexError": (
        lambda x: x if x.size < 5000 else x * x.shape[1],
        "got IndexError: .* takes a traced array of any shape",
    ),
    "NaN value": (lambda x: x * (x - 1.5) / (x - 1.5), "non-finite value .* x = 1.5,"),
    "NaN slope": (lambda x: jnp.where(x > 0, x, jnp.sqrt(-x)), "non-finite slope"),
    "value": (
        in_float32(lambda x: (x + 1e4) - x * 0 - 1e4),
        "wrong value .* under jit",
    ),
    "slope": (in_float32(with_slope(jnp.positive, jnp.zeros_like)), "wrong slope"),
    "value under grad": (
        in_float32(with_value_under_grad(jnp.negative)),
        "wrong value under grad in float32",
    ),
    "two values": (two_values, "another value under grad .* 0.7615942, got 0.73"),
    "derivative": (
        with_slope(jnp.positive, lambda x: 1.00001 + 0 * x),
        "not its derivative: at x = 1, expected 1, got 1.00001",
    ),
    "no exact rule": (
        with_slope(jax.scipy.special.i1e, jnp.cos),
        "(?s)not its derivative.*bessel_i1e",
    ),
    "cotangent": (with_backward(clip_at_10), "not linear in its cotangent"),
    "eagerly": (wrong_eagerly, "wrong value in float32 eagerly"),
    "vmap": (vmapped_badly, "wrong value in float32 under vmap"),
}


@pytest.mark.parametrize("name", ONE_OF_EACH)
@pytest.mark.usefixtures("sweep_alone")
def test_each_verdict(name):
    fn, message = ONE_OF_EACH[name]
    with pytest.raises(AssertionError, match=message):
        check_activation(fn, **FEW)


@pytest.mark.usefixtures("sweep_alone")
def test_each_dtype_is_held_to_its_own_constants_and_its_own_rounding():
    check_activation(safe_log, dtypes="float16", domain=(-1e-5, -1e-6))
    # The place of its kink is rounded.
    check_activation(
        lambda x: jnp.maximum(x, 0.1), dtypes="float16", domain=(0.09, 0.11)
    )
    with pytest.raises(
        AssertionError, match="wrong value in float16"
    ):  # A wave's is not.
        check_activation(lambda x: jnp.sin(30 * x), dtypes="float16", domain=(70, 71))
    with pytest.raises(AssertionError, match=r"in bfloat16 .* expected 7, got 0"):
        check_activation(
            quantized,
            surrogate=True,
            dtypes="bfloat16",
            domain=(2064, 2065),
        )


@pytest.mark.usefixtures("sweep_alone")
def test_without_time_for_exact_values_float64_is_the_reference(monkeypatch):
    monkeypatch.setattr("jaxact.testing._results.SECONDS", 0)
    with pytest.raises(AssertionError, match="wrong value"):
        check_activation(ONE_OF_EACH["value"][0], **FEW)


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda x, a: x / a, "non-finite value: at x = 1, a = 0,"),
        (lambda x, a: x * jax.lax.stop_gradient(a), "wrong slope in a: "),
    ],
)
@pytest.mark.usefixtures("sweep_alone")
def test_each_verdict_on_a_parameter(fn, message):
    with pytest.raises(AssertionError, match=message):
        check_activation(
            lambda x, a=1.0: fn(x, a) + 0 * fn(x, a), params={"a": (-1, 1)}, **FEW
        )


def test_an_activation_s_parameter_is_tried_unasked():
    fn = jaxact.activation(lambda x, a=1.0: x * jax.lax.stop_gradient(a))
    assert "wrong slope in a: " in Parameters(fn, {}).fault((1, 2), has_surrogate=False)


@pytest.mark.usefixtures("sweep_alone")
def test_a_declared_surrogate_is_the_true_slope():
    with pytest.raises(
        AssertionError, match=r"derivative of .*square.* expected 2, got 1"
    ):
        check_activation(jnp.positive, surrogate=jnp.square, **FEW)


def test_a_range_must_fit_the_function():
    with pytest.raises(TypeError, match="unexpected keyword argument 'beta'"):
        check_activation(lambda x, alpha: x, params={"beta": (0, 1)})
    with pytest.raises(ValueError, match="two finite numbers"):
        check_activation(lambda x, alpha: x, params={"alpha": (0, np.inf)})


SOUND = {
    "a constant from finfo": safe_log,
    "a narrow backward pass": with_backward(
        lambda slope, g: slope * g.astype("bfloat16").astype(g.dtype)
    ),
    "step": "step",
    "gelu": "gelu",
    "true overflow": jnp.exp,
    "jax.nn.silu": jax.nn.silu,
    "jax.nn.hard_sigmoid": jax.nn.hard_sigmoid,
    "snake": lambda x: x + jnp.sin(x) ** 2,
    "oscillating": jaxact.activation(lambda x: jnp.sin(0.7 * x)),
    "square wave": jaxact.activation(lambda x: jnp.sign(jnp.sin(0.7 * x))),
    "a sound backward pass": with_backward(lambda slope, g: slope * g),
    "no exact rule": lambda x: x + jax.scipy.special.i0e(jnp.clip(x, -1, 1) + 2),
    "kink between floats": lambda x: jnp.maximum(x, 0.1),
    "jump between floats": lambda x: jnp.where(x > 0.3, x, -1),
    "steep": lambda x: jnp.tanh(50 * x),
    "shifted": lambda x: 1 + jnp.tanh(x - 30),
    "staircase": jnp.floor,
    "float32 inside": lambda x: jax.nn.elu(x.astype("float32")).astype(x.dtype),
}


@pytest.mark.parametrize("name", SOUND)
@pytest.mark.slow
def test_a_sound_function_raises_no_alarm(name):
    check_activation(SOUND[name])


@pytest.mark.slow
def test_a_surrogate_can_be_declared():
    spike = functools.partial(jaxact.step, surrogate=jnp.tanh)
    check_activation(spike, surrogate=True, dtypes="float16")
    check_activation(spike, surrogate="tanh", dtypes="float16")
    with pytest.raises(AssertionError, match=r"derivative of sigmoid.* 0\.25, got 1"):
        check_activation(spike, surrogate="sigmoid", dtypes="float16")


@pytest.mark.usefixtures("sweep_alone")
def test_a_domain_limits_the_inputs():
    check_activation(jnp.log, domain=(0.5, 2), dtypes="float16")
    with pytest.raises(AssertionError, match=r"at x = -0\.5"):
        check_activation(jnp.log, domain=(-1, -0.25), dtypes="float16")
    with pytest.raises(ValueError, match="No finite float32 lies from 2 to 1"):
        check_activation(jnp.log, domain=(2, 1))


@pytest.mark.slow
def test_the_tolerance_in_16_bits_does_not_grow_with_the_frequency():
    def wave(x):
        return jnp.sin(30 * x)

    with pytest.raises(
        AssertionError, match=r"(?s)wrong value in bfloat16.* in float32"
    ):
        check_activation(wave, dtypes="bfloat16", domain=(-20, 20))
    check_activation(jaxact.activation(wave), dtypes="bfloat16", domain=(-20, 20))


@pytest.mark.slow
def test_a_loss_that_float64_shares_is_found():
    with pytest.raises(
        AssertionError, match=r"(?s)wrong value in float32.*Cancellation"
    ):
        check_activation(
            lambda x: (jnp.tanh(x) + 1e20) - x * 0 - 1e20, dtypes="float32"
        )


@pytest.mark.slow
def test_a_vertical_tangent_is_no_wrong_slope():
    def cusp(x):
        return jnp.where(x == 0, 0, jnp.sqrt(jnp.where(x == 0, 1, abs(x))))

    check_activation(cusp, dtypes="float32")


@pytest.mark.parametrize("name", NOT_LINEAR)
@pytest.mark.slow
def test_the_other_tools_see_a_misused_cotangent_too(name):
    fn, options = NOT_LINEAR[name], {"dtypes": "float16", "domain": (0.25, 0.5)}
    report = jaxact.audit(fn, **options)
    assert report["float16"].slope_ulp.error > 100
    assert "multiply the cotangent" in report.faults[0].cure
    with pytest.raises(AssertionError, match="inaccurate slope"):
        assert_accurate(fn, "tanh", 8, order=1, **options)


def scaled_tanh(by_alpha, value=jnp.tanh):
    @jaxact.derivatives(
        lambda x, alpha: alpha * jax.jvp(value, (x,), (x * 0 + 1,))[1], by_alpha
    )
    def fn(x, alpha=1.0):
        return alpha * value(x)

    return fn


QUICK = {"dtypes": "float32", "domain": (-8, 8)}


@pytest.mark.parametrize("value", [jnp.tanh, jax.scipy.special.i1e])
@pytest.mark.slow
def test_the_slope_in_a_parameter_is_checked(value):
    options = QUICK | {"params": {"alpha": (0.5, 2)}}
    check_activation(scaled_tanh(lambda x, alpha: value(x), value), **options)
    wrong = scaled_tanh(lambda x, alpha: alpha * value(x), value)  # Right only at 1.
    with pytest.raises(
        AssertionError, match=r"wrong slope in alpha: at x = .*, alpha = "
    ):
        check_activation(wrong, **options)


@pytest.mark.slow
def test_an_activation_s_parameters_are_checked_without_being_asked():
    wrong = scaled_tanh(lambda x, alpha: alpha * jnp.tanh(x))
    check_activation(wrong, **QUICK)
    with pytest.raises(AssertionError, match="wrong slope in alpha"):
        check_activation(jaxact.activation(wrong), **QUICK)


@pytest.mark.slow
def test_a_range_of_a_parameter_includes_zero_and_needs_no_default():
    def snake(x, alpha):
        return x + jnp.sin(alpha * x) ** 2 / alpha

    check_activation(snake, params={"alpha": (0.1, 3)}, **QUICK)
    with pytest.raises(AssertionError, match="non-finite value: at x = 0, alpha = 0,"):
        check_activation(snake, params={"alpha": (-1, 3)}, **QUICK)
