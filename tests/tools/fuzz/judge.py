"""Hold the formula of a program, and the bounds on it, against a run in float64."""

import itertools
import math

import jax
import numpy as np

from jaxact._exact.nodes import NoRule, NotElementwise, X
from jaxact._exact.search import Search
from jaxact._exact.specials import is_same, with_finite_infinities
from jaxact._probe.formula import Reader
from jaxact._probe.run import settings
from jaxact._verify.premises import higher_ranks
from tests.support.formulas import allows, possible

# Out of order, with every seam that the grammar is likely to make, and some between.
INPUTS = np.random.default_rng(0).permutation(
    [0, 6, *(s * x for s in (1, -1) for x in (0.25, 0.3, 0.5, 0.9, 1, 1.5, 2, 2.7, 3))]
)
SHAPES = (20,), (4, 5)
WORK = 1000
SLACK = 1e-8


def judge(fn):
    """What became of a program, in a word. A wrong formula raises AssertionError."""
    with settings():
        try:
            jax.eval_shape(fn, INPUTS)
        except Exception:
            return "invalid"
        reader = Reader(fn)
        try:
            root = reader.root()
            others = map(reader.root, higher_ranks(reader.trace))
            if not all(is_same(root, other) for other in others):
                return "not elementwise"
        except NotElementwise:
            return "not elementwise"
        except NoRule as obstacle:
            return f"no rule for {obstacle}"
        choices = possible(root, {X: INPUTS})
        judged = [i for i, found in enumerate(choices) if found is not None]
        runs = [_run(fn, shape, choices, judged) for shape in SHAPES]
    if judged:
        _check_bounds(root, sorted(zip(INPUTS[judged], runs[0][judged], strict=True)))
    return "agreed" if len(judged) > len(INPUTS) / 2 else "mostly left to rounding"


def _run(fn, shape, choices, judged):
    x = INPUTS.reshape(shape)
    try:
        if jax.eval_shape(fn, x).shape != shape:
            return None
    except Exception:  # It need not take an array with two axes.
        return None
    # One operation at a time, since XLA would rewrite log(exp(x)) as x.
    with jax.disable_jit():
        y = np.asarray(fn(jax.numpy.asarray(x)), float).ravel()
    for i in judged:
        assert allows(choices[i], y[i]), (INPUTS[i], shape, y[i], choices[i])
    return y


def _check_bounds(root, samples):
    region = ((samples[0][0], samples[-1][0]),)
    defined = Search(root).run(region, ceiling=math.inf, work=WORK)
    is_defined = not (defined.resisted or defined.undefined)
    assert not is_defined or all(math.isfinite(y) for _, y in samples), "is defined"
    for sign in 1, -1:
        top = float(
            Search(with_finite_infinities(root) * sign).run(region, work=WORK).top
        )
        for x, y in samples:
            # The sign of a pole may be that of a zero, and then it is left out.
            assert not math.isfinite(y) or sign * y <= top + SLACK * (1 + abs(y)), x
        if is_defined:
            top = float(Search(root * sign, 1).run(region, work=WORK).top)
            for (a, left), (b, right) in itertools.pairwise(samples):
                slack = SLACK * (1 + abs(left) + abs(right))
                assert sign * (right - left) <= top * (b - a) + slack, (a, b)
