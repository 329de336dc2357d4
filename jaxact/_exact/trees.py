"""What takes only a few values: a tree of conditionals, with those at its leaves.

A boolean or an integer is such a tree. Each test in a tree is defined wherever the
tests above it lead to it, so a tree has a value for every input.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jaxact._exact.nodes import Node, NoRule, Operand, above, constant

# The cases that one operation may tell apart, and the tests that lead to one of them.
_MAX_CASES, _MAX_DEPTH = 2048, 128


def cases(trees: Sequence[Node], leaf: Callable[..., Any]) -> Any:
    """`leaf` of the values that the trees take, in every case.

    It may return a node or an array of them.
    """
    known: dict[tuple[Node, ...], Any] = {}

    def split(trees: tuple[Node, ...], depth: int) -> Any:
        if trees not in known:
            if len(known) > _MAX_CASES or depth > _MAX_DEPTH:
                raise NoRule("a choice among so many cases")
            known[trees] = combine(trees, depth)
        return known[trees]

    def combine(trees: tuple[Node, ...], depth: int) -> Any:
        tests = [tree.args[:2] for tree in trees if tree.op == "above"]
        if not tests:
            return leaf(*(tree.param for tree in trees))
        # The earliest comes first, so that trees which share tests stay in step.
        test = min(tests, key=lambda test: max(side.height for side in test))
        then, otherwise = (
            split(tuple(given(tree, test, holds) for tree in trees), depth + 1)
            for holds in (True, False)
        )
        return np.frompyfunc(functools.partial(above, *test), 2, 1)(then, otherwise)

    return split(tuple(trees), 0)


def given(tree: Node, test: tuple[Node, ...], holds: bool) -> Node:
    """The tree with one test p > q settled, wherever it stands."""
    height = max(side.height for side in test)

    @functools.cache
    def settled(n: Node) -> Node:
        if n.op != "above" or n.height <= height:  # The test cannot be within it.
            return n
        p, q, then, otherwise = n.args
        if (p, q) == test:
            return settled(then if holds else otherwise)
        return above(p, q, settled(then), settled(otherwise))

    return settled(tree)


def where(condition: Node, then: Operand, otherwise: Operand) -> Node:
    chosen: Node = cases(
        [condition], lambda holds: constant(then if holds else otherwise)
    )
    return chosen
