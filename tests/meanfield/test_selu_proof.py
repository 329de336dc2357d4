"""The proof of Theorem 1, against the paper and against numerical integrals."""

import itertools

import numpy as np
import pytest

import jaxact
from jaxact import meanfield


def jacobian(fn, mean, omega, var, tau, step=1e-4):
    def moved(dm, dv):
        return meanfield.moment_map(fn, mean + dm, var + dv, omega=omega, tau=tau)

    steps = step * np.eye(2)
    return np.transpose([np.subtract(moved(*h), moved(*-h)) for h in steps]) / (
        2 * step
    )


def test_selu_maps_the_theorem_s_domain_into_itself_and_contracts():
    found = meanfield.prove_selu()
    assert (found.verdict, bool(found)) == ("proved", True)
    assert found.mean == pytest.approx((-0.03106, 0.06773), abs=1e-5)  # The paper's.
    assert 0.80009 < found.var[0] < found.var[1] < 1.48617

    corners = list(itertools.product((-0.1, 0.1), [0.1], (0.8, 1.5), (0.95, 1.1)))
    images = [
        meanfield.moment_map("selu", m, v, omega=w, tau=t) for m, w, v, t in corners
    ]
    for bounds, values in zip(
        (found.mean, found.var), np.transpose(images), strict=True
    ):
        assert 0 <= values.min() - bounds[0] < 2e-6
        assert 0 <= bounds[1] - values.max() < 2e-6
    norm = max(np.linalg.norm(jacobian("selu", *corner), 2) for corner in corners)
    assert norm <= found.rate < norm + 1.1e-3
    assert "contracts at a rate of 0.89" in str(found)


@pytest.mark.parametrize(
    ("alpha", "scale", "failure"),
    [
        (1.0, 1.0, "the mean rises"),
        (1.6733, 1.04, "the variance falls"),
        pytest.param(1.6733, 1.06, "the variance rises", marks=pytest.mark.slow),
        pytest.param(2.4, 0.95, "the mean falls", marks=pytest.mark.slow),
    ],
)
def test_other_constants_are_refuted_with_a_witness(alpha, scale, failure):
    found = meanfield.prove_selu(alpha=alpha, scale=scale)
    assert (found.verdict, bool(found)) == ("refuted", False)
    assert failure in found.reason
    mean, omega, var, tau = found.witness
    assert max(abs(mean), abs(omega)) <= 0.1
    assert 0.8 <= var <= 1.5
    assert 0.95 <= tau <= 1.1
    fn = jaxact.get("selu", alpha=alpha, scale=scale)
    after = meanfield.moment_map(fn, mean, var, omega=omega, tau=tau)
    assert abs(after.mean) > 0.1 or not 0.8 <= after.var <= 1.5
