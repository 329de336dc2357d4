"""The reference page is current and complete, and docstrings stay text in it."""

import importlib
import re
import typing

import pytest
from markdown_it import MarkdownIt

from tests.tools import reference

PAGE = reference.PAGE.read_text("utf-8")
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def rendered(text):
    """The kinds of element in a piece of Markdown, and the text that a reader sees."""
    tokens = [t for top in MARKDOWN.parse(text) for t in top.children or [top]]
    kinds = {re.sub("_(open|close)", "", token.type) for token in tokens}
    return kinds, "".join(token.content for token in tokens)


def squeezed(text):
    return re.sub(r":func:|[\s`]|(?m:^ *- )", "", text)


@pytest.mark.flax
def test_the_page_is_current():
    assert reference.page() == PAGE, "run python -m tests.tools.reference"


@pytest.mark.flax
@pytest.mark.parametrize("module", reference.MODULES)
def test_a_reader_sees_every_name_and_its_whole_docstring(module):
    chapter = PAGE.partition(f"\n## `{module}`\n")[2].partition("\n## ")[0]
    seen = re.sub(r"[\s`]", "", rendered(chapter)[1])
    module = importlib.import_module(module)
    for name in module.__all__:
        assert f"`{name}`" in chapter
        value = getattr(module, name)
        if callable(value) and typing.get_origin(value) is None:
            assert squeezed(value.__doc__) in seen, name


def test_the_page_holds_no_stray_markup_and_no_repr_of_an_object():
    kinds, text = rendered(PAGE.removeprefix("<!-- fmt:off -->"))
    blocks = {"heading", "paragraph", "bullet_list", "list_item", "fence"}
    assert kinds <= blocks | {"text", "code_inline", "softbreak", "link"}
    assert not re.findall(r"=<.*?>|<class |:func:", text)


def test_each_link_leads_to_its_name():
    anchors = {}
    for title in re.findall(r"^#+ `(.*)`$", PAGE, re.MULTILINE):
        anchor = title.replace(".", "").lower()
        anchors[f"{anchor}-1" if anchor in anchors else anchor] = title
    links = re.findall(r"\[`(.*?)`\]\(#(.*?)\)", PAGE)
    assert len(links) > 100
    for name, anchor in links:
        assert f".{anchors[anchor]}".endswith(f".{name}")


@pytest.mark.parametrize(
    "text",
    [
        "a*b*c, **options, _private_ and __call__",
        "x <y and z> 1, <lambda> &amp; ~~so~~, for $1 or $2",
        r"E[f](z), ![a](b), a stray ` and \* too",
        "|x| or |y|\n---|---",
        "a line\n===",
        "# of units",
        "> 0 everywhere",
        "+ 1",
        "1. of many",
        "[0, 1]: range",
    ],
)
def test_text_that_looks_like_markup_stays_text(text):
    (block,) = reference.markdown(text)
    assert rendered(block) == ({"paragraph", "text"}, " ".join(text.split()))
