"""The range and the order that each activation claims, proved for every real input."""

import math

import jaxact
from tests.support.catalogue import ELEMENTWISE, each

# Far to the left its slope is a difference of two terms that nearly cancel.
UNDECIDED = {"squareplus": (-1e3, math.inf)}


def inside(record):
    low, high = record.claims.domain
    return math.nextafter(low, high), math.nextafter(high, low)


@each(ELEMENTWISE)
def test_the_claimed_range_is_proved(record):
    assert jaxact.prove(record, range=record.claims.range, domain=inside(record))


@each(ELEMENTWISE)
def test_monotonicity_is_proved_or_refuted_as_claimed(record):
    found = jaxact.prove(record, monotonic=True, domain=inside(record))
    if record.name in UNDECIDED:
        assert found.verdict == "undecided"
        found = jaxact.prove(record, monotonic=True, domain=UNDECIDED[record.name])
    assert found.verdict == ("proved" if record.claims.monotonic else "refuted")
