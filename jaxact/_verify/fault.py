"""A wrong result, with the operation that causes it."""

import dataclasses
from typing import Literal

Kind = Literal[
    "cancellation",
    "overflow",
    "underflow",
    "0 × inf",
    "undefined",
    "rounding",
    "wrong derivative",
    "unknown",
]
_HEADINGS: dict[Kind, str] = {
    "cancellation": "Cancellation in",
    "overflow": "Overflow in",
    "underflow": "Underflow in",
    "0 × inf": "0 × inf from",
    "undefined": "An undefined result of",
    "rounding": "Magnified rounding in",
    "wrong derivative": "A wrong derivative of",
}


@dataclasses.dataclass(frozen=True)
class Fault:
    """A wrong result, and where it first goes wrong.

    Attributes:
        dtype: The dtype that has it.
        symptom: What is wrong, such as "lost slope" or "non-finite value".
        x: An input that has it.
        kind: "cancellation", "overflow", "underflow", "0 × inf", "undefined" for an
            operation outside its domain, "rounding" that a later operation magnifies,
            "wrong derivative", or "unknown" if no single operation explains it.
        operation: JAX's name for the operation at fault.
        backward: Whether that is a part of the backward pass, which JAX derives from
            the line.
        file: The file that holds it; empty if it is in no code of yours or of `jax.nn`.
        line: Its line in that file.
        cure: The usual repair, if there is one.
    """

    dtype: str
    symptom: str
    x: float
    kind: Kind = "unknown"
    operation: str = ""
    backward: bool = False
    file: str = ""
    line: int = 0
    cure: str = ""

    @property
    def place(self) -> str:
        """The kind, the operation and the line, in words."""
        if self.kind == "unknown":
            return "No single operation explains it."
        where = " in the backward pass" * self.backward
        where += f" at {self.file}:{self.line}" if self.file else ""
        return f"{_HEADINGS[self.kind]} `{self.operation}`{where}."

    @property
    def cause(self) -> str:
        """The same, with the cure."""
        return f"{self.place} {self.cure}".strip()
