"""Markdown makes a row of any text that follows a table with no blank line between."""

import itertools
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def swallowed(text):
    """The lines that are no rows, and stand directly below one outside a code block."""
    found, in_code = [], False
    for above, line in itertools.pairwise(map(str.strip, text.splitlines())):
        in_code ^= above.startswith("```")
        if not in_code and above.startswith("|") and line and not line.startswith("|"):
            found.append(line)
    return found


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_paragraph_falls_into_a_table(page):
    assert swallowed(page.read_text("utf-8")) == [], "put a blank line above these"


def test_the_rule_finds_a_paragraph_that_does():
    table = "| a | b |\n|---|---|\n| 1 | 2 |\n"
    assert swallowed(f"{table}Some text.\nMore.\n") == ["Some text."]
    assert swallowed(f"{table}\nSome text.\n") == []
    assert swallowed(f"```text\n{table}Output.\n```\n{table}Text.") == ["Text."]
