"""`check_claims` passes what is true, and names each claim that is not."""

import math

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


@pytest.mark.slow
def test_true_claims_pass():
    testing.check_claims(jaxact.activation(claims=TRUE)(ramp))


@pytest.mark.parametrize(
    ("false", "message"),
    [
        ({"textbook": lambda m, x, top: x / 3}, "not its textbook formula"),
        ({"range": (-0.6, 1)}, "leaves its range"),
        ({"limits": (-2 / 3, 1)}, "claims a value of 1 at x = inf"),
        ({"slopes": (1, 0)}, "claims a slope of 1 at x = -inf"),
        ({"monotonic": False}, "never falls"),
        ({"symmetry": "even"}, "claims symmetry=even, but it is odd"),
        ({"zero_centered": False}, "claims zero_centered=False"),
        ({"self_normalizing": True}, "variance collapses"),
        ({"kinks": {-2: 1 / 3, 2: 0}}, "claims a slope of 0 at x = 2"),
        ({"kinks": {2: 1 / 3}}, "claims kinks"),
        ({"jumps": {5: 0}}, "claims jumps"),
        ({"bounds": (0.25, 1, 0)}, "inaccurate value"),
        ({"bounds": (2, 0.25, 0)}, "inaccurate slope"),
    ],
)
@pytest.mark.slow
def test_each_false_claim_fails(false, message, monkeypatch):
    monkeypatch.setattr(
        "jaxact.testing._claims.check_activation", lambda *_, **__: None
    )
    claims = jaxact.Claims(params=TRUE.params, **false)
    with pytest.raises(AssertionError, match=rf"ramp\(top=2.0\) .*{message}"):
        testing.check_claims(jaxact.activation(claims=claims)(ramp))


def test_a_function_that_falls_is_not_monotonic():
    claims = jaxact.Claims(monotonic=True)
    with pytest.raises(AssertionError, match="is not monotonic"):
        testing.check_claims(jaxact.activation(claims=claims)(lambda z: -z))


def test_with_no_claims_it_still_looks_for_faults():
    with pytest.raises(AssertionError, match="non-finite slope"):
        testing.check_claims(jaxact.activation(lambda z: jnp.where(z > 0, z**0.5, 0)))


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
