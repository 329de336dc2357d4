"""Faults that are planted on a known line, which a comment names."""

import jax
import jax.numpy as jnp
import pytest

import jaxact
from jaxact.testing import check_activation
from tests.verify.planted import clip_at_10, comment, spike, two_values, with_backward


def mish(x):
    e = jnp.exp(x)  # the exp
    total = 1 + e  # the sum
    return x * jnp.tanh(jnp.log(total))


def elu(x):
    harmless = 1 + jnp.exp(-abs(x) - 30)
    e = jnp.exp(jnp.minimum(x, 0))
    below = e - 1  # the difference
    return jnp.where(x > 0, x, below) * harmless


def root(x):
    y = jnp.sqrt(x)  # the root
    return jnp.where(x > 1, y, x)


def norm(x):
    square = jnp.tanh(x) ** 2
    return jnp.sqrt(square)  # the root


def isru(x):
    square = x * x  # the square
    return x * jax.lax.rsqrt(1 + square)


def squashed(x):
    y = 2 * x
    y = jnp.tanh(y)  # the tanh
    return y / 2


def scaled(x):
    tiny = x * x  # the product
    return tiny / (x + tiny)


def wave(x):
    angle = 0.7 * x  # the product
    return jnp.sin(angle)


def complement(x):
    gate = jaxact.sigmoid(x)
    return 1 - gate  # the difference


@jax.custom_jvp
def too_steep(x):
    return jnp.sin(x)


too_steep.defjvp(lambda x, t: (too_steep(*x), 2 * jnp.cos(*x) * t[0]))


def wrong_rule(x):
    y = jax.nn.relu(x) + jaxact.tanh(x)
    return y + too_steep(x)  # the rule


def stopped(x):
    gate = jax.lax.stop_gradient(jax.nn.sigmoid(x))  # the stop
    return x * gate


def tied(x):
    sign = jnp.sign(x)  # the sign
    return sign * jnp.log1p(abs(x))


@jaxact.activation
def decorated(x):
    e = jnp.exp(x)  # the exp
    return e / (1 + e)


HALF = {"dtypes": "float16"}
NEAR = HALF | {"domain": (-50, 50)}
# A function, how to audit it, a symptom, and its kind, line and cure.
PLANTED = [
    (mish, HALF, "inaccurate value", "cancellation", "the sum", "log1p"),
    (mish, HALF, "non-finite slope", "overflow", "the exp", "Clamp"),
    (
        mish,
        {"dtypes": "float64"},
        "inaccurate value",
        "cancellation",
        "the sum",
        "jaxact.mish",
    ),
    (elu, NEAR, "inaccurate value", "cancellation", "the difference", "expm1"),
    (root, NEAR, "non-finite slope", "0 × inf", "the root", "safe input"),
    (
        root,
        HALF | {"domain": (-2, -1)},
        "non-finite slope",
        "undefined",
        "the root",
        "not taken",
    ),
    (norm, NEAR, "non-finite slope", "0 × inf", "the root", "safe input"),
    (isru, HALF, "inaccurate value", "overflow", "the square", "float32"),
    (squashed, NEAR, "lost slope", "cancellation", "the tanh", "jaxact.tanh"),
    (
        scaled,
        HALF | {"domain": (1e-4, 1)},
        "inaccurate value",
        "underflow",
        "the product",
        "float32",
    ),
    (wave, HALF, "inaccurate value", "rounding", "the product", "float32"),
    (
        complement,
        NEAR,
        "inaccurate value",
        "cancellation",
        "the difference",
        "float32",
    ),
    (wrong_rule, NEAR, "inaccurate slope", "wrong derivative", "the rule", "surrogate"),
    (stopped, NEAR, "inaccurate slope", "wrong derivative", "the stop", "surrogate"),
    (tied, NEAR, "lost slope", "wrong derivative", "the sign", "jaxact.derivatives"),
    (decorated, HALF, "non-finite value", "overflow", "the exp", "jaxact.sigmoid"),
]


@pytest.mark.parametrize(
    ("fn", "options", "symptom", "kind", "line", "cure"),
    [pytest.param(*row, id=f"{row[0].__name__}, {row[3]}") for row in PLANTED],
)
@pytest.mark.slow
def test_audit_names_the_planted_line(fn, options, symptom, kind, line, cure):
    report = jaxact.audit(fn, **options)
    (fault,) = (fault for fault in report.faults if fault.symptom == symptom)
    assert (fault.kind, fault.file, comment(fault.file, fault.line)) == (
        kind,
        __file__,
        line,
    )
    assert cure in fault.cure
    assert f"test_blame.py:{fault.line}" in "".join(str(report).split())


def test_check_activation_names_the_line_too():
    with pytest.raises(AssertionError, match="Overflow in `exp` at") as caught:
        check_activation(mish, dtypes="float16", domain=(12, 15))
    line = int(str(caught.value).partition(f"{__file__}:")[2].partition(".")[0])
    assert comment(__file__, line) == "the exp"


@pytest.mark.slow
def test_a_fault_in_jax_nn_is_not_blamed_on_the_caller():
    faults = jaxact.audit(jax.nn.gelu, dtypes="float16").faults
    assert {fault.kind for fault in faults} == {"cancellation", "overflow"}
    assert all("jaxact.gelu" in f.cure and f.file != __file__ for f in faults)
    assert [f.backward for f in faults if f.symptom == "lost slope"] == [True]


def test_a_sound_function_has_no_fault():
    assert jaxact.audit("mish", **HALF, domain=(-9, -8)).faults == ()


@pytest.mark.slow
def test_a_fault_is_traced_through_a_function_that_jax_writes_out():
    def bend(x):
        length = jnp.hypot(x, 1.0)
        return length - 1  # the difference

    fault = jaxact.audit(bend, dtypes="float16", domain=(0.01, 0.02)).faults[0]
    assert comment(fault.file, fault.line) == "the difference"


@pytest.mark.slow
def test_a_fault_is_traced_into_a_piece():
    def below(x):
        return jnp.exp(x) - 1  # the difference

    def pieces(x):
        return jnp.piecewise(x, [x < 0], [below, lambda x: x])

    fault = jaxact.audit(pieces, dtypes="float16", domain=(-0.002, -0.001)).faults[0]
    assert comment(fault.file, fault.line) == "the difference"


def shifted(x):
    top = jax.lax.stop_gradient(x)  # It cancels, and so is sound.
    y = (x - top) + top
    y += too_steep(x) / 64  # the rule
    return jax.nn.relu(y)


def rounded_then_clipped(x):
    y = x + jax.lax.stop_gradient(jnp.round(x) - x)
    return jnp.clip(y, -8, 7)  # the clip


@jaxact.activation
def stopped_inside(x):
    gate = jax.lax.stop_gradient(x)  # the stop
    return 2 * x * gate


# A function, how to audit it, and its first fault's kind, line and cure.
CAUSES = {
    "in a backward function": (
        jax.jit(spike),
        {"surrogate": True, "domain": (-20, -19)},
        ("overflow", "the exp", "float32, as @jaxact.activation does."),
    ),
    "another surrogate": (
        spike,
        {"surrogate": "identity"},
        ("wrong derivative", "the surrogate", "declared surrogate."),
    ),
    "a clipped cotangent": (
        with_backward(clip_at_10),
        {},
        ("wrong derivative", "the clip", "multiply the cotangent by the slope."),
    ),
    "two values": (two_values, {}, ("wrong derivative", "", "as the plain call.")),
    "after a sound stop": (
        shifted,
        {"domain": (3, 3.1)},
        ("wrong derivative", "the rule", "declare a surrogate."),
    ),
    "a tie after a declared stop": (
        rounded_then_clipped,
        {"surrogate": lambda x: jnp.clip(x, -8, 7), "domain": (7.1, 7.2)},
        ("wrong derivative", "the clip", "jaxact.derivatives."),
    ),
    "inside an activation": (
        stopped_inside,
        {},
        ("wrong derivative", "the stop", "declare a surrogate."),
    ),
    "an overflow to NaN": (
        mish,
        {"dtypes": "float8_e4m3fn", "domain": (7, 8)},
        ("overflow", "the exp", "jaxact.mish, the same function."),
    ),
}


@pytest.mark.parametrize("name", CAUSES)
def test_only_what_causes_a_fault_is_blamed(name):
    fn, options, (kind, line, cure) = CAUSES[name]
    fault = jaxact.audit(fn, **HALF | {"domain": (1, 1.5)} | options).faults[0]
    assert (fault.kind, comment(fault.file, fault.line)) == (kind, line)
    assert fault.cure.endswith(cure)
