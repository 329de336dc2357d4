"""`check_claims` passes what is true, and names each claim that is not."""

import math

import jax
import jax.numpy as jnp
import pytest

import jaxact
from jaxact import testing
from tests.support.catalogue import ELEMENTWISE, each

INF = math.inf
TRUE = jaxact.Claims(
    params={"top": 2.0},
    textbook=lambda m, x, top: m.where(x > top, top, m.where(x < -top, -top, x)) / 3,
    range=(-2 / 3, 2 / 3),
    limits=(-2 / 3, 2 / 3),
    slopes=(0, 0),
    monotonic=True,
    symmetry="odd",
    zero_centered=True,
    self_normalizing=False,
    kinks={-2: 1 / 3, 2: 1 / 3},
    bounds=(2, 1, 0),
)


def ramp(z, top):
    return jaxact.hard_tanh(z, -top, top) / 3


@pytest.fixture
def claims_alone(monkeypatch):
    monkeypatch.setattr(
        "jaxact.testing._claims.check_activation", lambda *_, **__: None
    )
    monkeypatch.setattr("jaxact.testing._search.explore", lambda *_: None)


@pytest.fixture(scope="module")
def described():
    return jaxact.describe(lambda z: ramp(z, 2.0))


@pytest.mark.slow
def test_true_claims_pass():
    testing.check_claims(jaxact.activation(claims=TRUE)(ramp))


@pytest.mark.parametrize(
    ("false", "message"),
    [
        ({"textbook": lambda m, x, top: x / 3}, "not its textbook formula"),
        ({"range": (-0.6, 1)}, "leaves its range"),
        ({"limits": (-2 / 3, 1)}, "claims a value of 1 at x = inf"),
        ({"limits": (-2 / 3, 0.6667)}, "claims a value of 0.6667"),
        ({"slopes": (1, 0)}, "claims a slope of 1 at x = -inf"),
        ({"monotonic": False}, "never falls"),
        ({"symmetry": "even"}, "claims symmetry=even, but it is odd"),
        ({"zero_centered": False}, "claims zero_centered=False"),
        ({"self_normalizing": True}, "variance collapses"),
        ({"kinks": {-2: 1 / 3, 2: 0}}, "claims a slope of 0 at x = 2"),
        ({"kinks": {2: 1 / 3}}, "claims kinks"),
        ({"joins": {2: 1 / 3}}, "claims a join at x = 2, but has a kink"),
        ({"jumps": {5: 0}}, "claims jumps"),
        ({"bounds": (0.25, 1, 0)}, "inaccurate value"),
        ({"bounds": (2, 0.25, 0)}, "inaccurate slope"),
    ],
)
@pytest.mark.usefixtures("claims_alone")
def test_each_false_claim_fails(false, message, described, monkeypatch):
    monkeypatch.setattr("jaxact.testing._claims.describe", lambda _: described)
    claims = jaxact.Claims(params=TRUE.params, **false)
    with pytest.raises(AssertionError, match=rf"ramp\(top=2.0\) .*{message}"):
        testing.check_claims(jaxact.activation(claims=claims)(ramp))


def with_limit_at_inf(z):
    return jnp.where(z == INF, z, 1.0)


def with_stopped_slope(z):
    return jaxact.derivatives(lambda z: jax.lax.stop_gradient(2 * z))(lambda z: z * z)(
        z
    )


def notched(m, x):
    return m.where((x > 7.123451) & (x < 7.123452), 0, x)


@pytest.mark.parametrize(
    ("body", "false", "message"),
    [
        (lambda z: -z, {"monotonic": True}, "is not monotonic"),
        (lambda z: z**0.5, {"monotonic": False, "domain": (0, INF)}, "never falls"),
        (
            lambda z: jnp.clip(z, 0, 6),
            {"textbook": lambda m, x: m.where(x > 0, x, 0)},
            "textbook formula: at x = 8, expected 8, got 6",
        ),
        (lambda z: z, {"textbook": notched}, "textbook formula: at x = 7.12345"),
        (lambda z: z, {"textbook": lambda m, x: x * (1 + 1e-8)}, "textbook formula"),
        (lambda z: z, {"textbook": lambda m, x: m.sqrt(x) ** 2}, "expected nan"),
        (lambda z: jnp.sign(z), {"joins": {0: 0}}, "but has a jump"),
        (with_limit_at_inf, {"limits": (1, INF), "domain": (0, INF)}, "claims limits"),
        (with_limit_at_inf, {"slopes": (0, 1), "domain": (0, INF)}, "claims slopes"),
        (lambda z: z**3 / 7, {"bounds": (9, 9, 0), "domain": (1, 2)}, "of order 2"),
        (lambda z: jnp.exp(0.3 * z), {"bounds": (3, 9, 9)}, "inaccurate value"),
        (with_stopped_slope, {"bounds": (9, 9, 9)}, "wrong second derivative"),
    ],
)
@pytest.mark.usefixtures("claims_alone")
def test_a_claim_that_is_nearly_true_fails(body, false, message):
    with pytest.raises(AssertionError, match=message):
        testing.check_claims(jaxact.activation(claims=jaxact.Claims(**false))(body))


def test_with_no_claims_it_still_looks_for_faults():
    with pytest.raises(AssertionError, match="not elementwise"):
        testing.check_claims(jaxact.activation(lambda z: z - z.mean()))


def test_what_it_cannot_check_is_an_error():
    with pytest.raises(TypeError, match="Decorate it"):
        testing.check_claims(jnp.tanh)
    with pytest.raises(TypeError, match="not an elementwise function"):
        testing.check_claims("softmax")
    with pytest.raises(ValueError, match="no default for `top`"):
        testing.check_claims(jaxact.activation(ramp))


@pytest.mark.slow
@each({r.name: r for r in ELEMENTWISE}.values())
def test_the_built_in_functions_pass(record):
    testing.check_claims(record.name)
