"""What a formula says that JAX may compute at a point, infinities and NaN included."""

import math

from flint import arb

from jaxact._exact import points
from jaxact._exact.functions import precision
from jaxact._exact.nodes import in_order
from jaxact._exact.specials import special

# Fewer than float64 has, so that a ball also holds what its rounding may give.
BITS = 40
MODERATE = 2.0**-40, 2.0**40  # Past these sizes a float may lose what a real keeps.


def possible(root, at):
    """For each point of `at`, the balls and the special floats that it may give.

    It is None where an operation is so near an overflow or a tie that rounding decides.
    """
    tree = special(root)
    tests = [side for n in in_order([tree]) if n.op == "above" for side in n.args[:2]]
    nodes = in_order([root, *tests])
    with precision(BITS):
        columns = {name: [*map(arb, map(float, x))] for name, x in at.items()}
        rows = zip(*points.balls(nodes, columns), strict=True)
        balls = [dict(zip(nodes, row, strict=True)) for row in rows]
        return [_at_one_point(root, tree, ball) for ball in balls]


def _at_one_point(root, tree, ball):
    reached, leaves = set(), set()
    _follow(root, ball, reached)
    _follow(tree, ball, reached, leaves)
    if any(_is_fragile(n, ball) for n in reached):
        return None
    found = [float(value) for leaf in leaves for value in leaf.param]
    if any(not leaf.param for leaf in leaves):
        finite = set()
        _follow(root, ball, set(), finite)
        found += [ball[n] for n in finite]
        # A ball cannot hold "a number or none", which a coin further down may give.
        has_coin = any(n.op == "coin" for n in reached)
        if has_coin and not any(ball[n].is_finite() for n in finite):
            return None
    return found


def _follow(n, ball, reached, leaves=None):
    """Collect the nodes that the value needs, and where its conditionals may end."""
    if n in reached and leaves is None:
        return
    if n.op != "floats":
        reached.add(n)
    if n.op != "above":
        if leaves is not None:
            leaves.add(n)
        for arg in n.args:
            _follow(arg, ball, reached)
        return
    p, q, then, otherwise = n.args
    for side in p, q:
        _follow(side, ball, reached)
    if not ball[p] <= ball[q]:
        _follow(then, ball, reached, leaves)
    if not ball[p] > ball[q]:
        _follow(otherwise, ball, reached, leaves)


def _is_fragile(n, ball):
    if n.op == "above":
        p, q = (ball[side] for side in n.args[:2])
        return n.args[0].op != "coin" and not (p > q or p <= q)
    y = ball[n]
    if n.op in ("coin", "constant") or not y.is_finite() or y.is_zero():
        return False
    return not MODERATE[0] < abs(y) < MODERATE[1] or y.rel_accuracy_bits() < 16


def allows(choices, y):
    """Whether a float is one of the `possible` results."""

    def matches(choice):
        if isinstance(choice, float):
            return repr(choice) == repr(float(y))
        slack = 1e-11 * (1 + abs(y))
        return (
            math.isfinite(y) and choice.is_finite() and choice.overlaps(arb(y, slack))
        )

    return any(map(matches, choices))
