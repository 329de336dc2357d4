"""Exact arithmetic within a limit of time.

A formula that cancels may need thousands of bits at each input, or more than there are.
What an input costs shows only when it is tried, so the limit is one of processor time.
"""

import heapq
import math
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

from jaxact._exact import points
from jaxact._exact.nodes import Node, X
from jaxact._probe.run import Floats

T = TypeVar("T")
SECONDS = 8.0  # for one call of a tool, which then ends in about 15 with all else
_FEW = 16  # inputs, which are evaluated whatever is left, as a witness must be
_MOST_BLOCKS, _LEAST_BLOCK = 64, 256  # of neighbouring inputs, which cost about alike


class Budget:
    """Seconds of this thread's processor time, which other work does not use up.

    Attributes:
        left: How many there still are.
        has_run_out: Whether any work was left undone for the lack of them.
    """

    def __init__(self, seconds: float = math.inf) -> None:
        self.left, self.has_run_out = seconds, False

    def allows_more(self) -> bool:
        """Ask this only with work still to do."""
        self.has_run_out |= self.left <= 0
        return not self.has_run_out

    def spend(self, work: Callable[..., T], *args: Any) -> T:
        start = time.thread_time()
        result = work(*args)
        self.left -= time.thread_time() - start
        return result

    def evaluate(
        self, root: Node, at: Mapping[Node, Floats], floor: int, by: Node = X
    ) -> points.Exact:
        """`points.evaluate`, with NaN at the inputs that there was no time for.

        Each block of inputs gets an equal share of the time. So the cheap ones are
        finished, and the costly ones are thinned evenly.
        """
        size = len(at[by])
        if size <= _FEW or math.isinf(self.left):
            return self.spend(points.evaluate, root, at, floor, by)
        unknown = np.full((3, size), np.nan)
        found = points.Exact(
            unknown[0], unknown[1:], np.zeros(size), np.zeros((2, size))
        )
        count = min(_MOST_BLOCKS, math.ceil(size / _LEAST_BLOCK))
        shuffled = np.random.default_rng(0).permutation
        blocks = [shuffled(block) for block in np.array_split(np.arange(size), count)]
        waiting = [(0.0, n, 0) for n in range(count)]  # time taken, block, inputs done
        while waiting and self.allows_more():
            taken, n, done = heapq.heappop(waiting)
            rows, before = blocks[n][done : max(2 * done, _FEW)], self.left
            some = {name: x[rows] for name, x in at.items()}
            part = self.spend(points.evaluate, root, some, floor, by)
            for whole, new in zip(found, part, strict=True):
                whole[..., rows] = new
            if done + rows.size < blocks[n].size:
                taken += before - self.left
                heapq.heappush(waiting, (taken, n, done + rows.size))
        return found
