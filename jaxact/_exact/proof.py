"""The record of an attempt at a proof."""

import dataclasses
from typing import Any, Literal

from rich.console import RenderableType
from rich.text import Text

from jaxact._render import Report

Verdict = Literal["proved", "refuted", "undecided"]
_COLOURS = {"proved": "green", "refuted": "red", "undecided": "yellow"}


@dataclasses.dataclass(frozen=True, repr=False)
class Proof(Report):
    """What became of a claim. It is true only if the claim was proved.

    Attributes:
        claim: The claim, in words.
        verdict: "proved", "refuted" or "undecided".
        reason: The evidence, or why there is none.
        witness: If it was refuted, an input at which the claim fails.
        interval: If it is undecided, the inputs that resisted.
        assumptions: What the verdict takes on trust, beside the claim's own words.
    """

    claim: str
    verdict: Verdict
    reason: str = ""
    witness: Any = None
    interval: Any = None
    assumptions: tuple[str, ...] = dataclasses.field(default=(), kw_only=True)

    def __bool__(self) -> bool:
        return self.verdict == "proved"

    def __rich__(self) -> RenderableType:
        assumed = (f"It assumes that {words}." for words in self.assumptions)
        lines = filter(None, (self.claim, self.reason, *assumed))
        verdict = self.verdict, _COLOURS[self.verdict]
        return Text.assemble(verdict, ": ", "\n".join(lines))
