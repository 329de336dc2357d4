"""Show a record in a terminal, in a notebook and as plain data."""

import abc
import dataclasses
import io
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

WIDTH = 100
_HTML = '<pre style="line-height:1.3;overflow-x:auto;white-space:pre">{code}</pre>'


class Report(abc.ABC):
    """A record that prints itself. Declare it `@dataclass(frozen=True, repr=False)`."""

    _width = WIDTH

    @abc.abstractmethod
    def __rich__(self) -> RenderableType:
        """The layout. Wrap a user's words in `Text`, or they are read as markup."""

    def __repr__(self) -> str:
        return to_text(self)

    def _repr_html_(self) -> str:
        return to_html(self)

    def to_dict(self) -> dict[str, Any]:
        """The fields, as nested dicts, lists, strings and Python numbers."""
        fields: dict[str, Any] = plain(self)
        return fields


def to_text(renderable: RenderableType) -> str:
    """Plain text, with no colours or trailing spaces, that stdout can encode."""
    text = _record(renderable).export_text().replace("─", "-")  # cp1252 has no ─.
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    lines = text.encode(encoding, "backslashreplace").decode(encoding).splitlines()
    return "\n".join(line.rstrip() for line in lines).strip("\n")


def to_html(renderable: RenderableType) -> str:
    """A `<pre>` element with inline styles, in which all text is escaped."""
    return _record(renderable).export_html(inline_styles=True, code_format=_HTML)


def _record(renderable: RenderableType) -> Console:
    width = renderable._width if isinstance(renderable, Report) else WIDTH
    console = Console(
        file=io.StringIO(), record=True, width=width, force_jupyter=False, emoji=False
    )
    console.print(renderable)
    return console


def table(*headers: str, title: str | None = None) -> Table:
    """An empty table in the library's style. A cell too wide for it wraps."""
    result = Table(
        title=None if title is None else Text(title, "bold"),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        show_header=any(headers),
        pad_edge=False,
        padding=(0, 1, 0, 0),
    )
    for header in headers:
        result.add_column(Text(header), overflow="fold")
    return result


def plain(value: Any) -> Any:
    """`value` with records as dicts, sequences as lists and numbers as Python's."""
    if dataclasses.is_dataclass(value):
        names = [f.name for f in dataclasses.fields(value) if f.name[0] != "_"]
        return {name: plain(getattr(value, name)) for name in names}
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else value
