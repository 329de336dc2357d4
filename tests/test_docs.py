"""The manual runs, and agrees with the code."""

import doctest
import importlib
import pkgutil
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest

import jaxact
from tests.tools import manual, reference

ROOT = Path(__file__).parent.parent
PAGES = {
    p: p.read_text("utf-8")
    for p in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
FLAX_MODULES = ("jaxact.nnx", "jaxact.linen")
pytestmark = pytest.mark.usefixtures("standard_promotion")


def case(value, name, needs_flax):
    return pytest.param(value, id=name, marks=[pytest.mark.flax] * needs_flax)


def snippets(text):
    return re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run_doctests(tests):
    runner = doctest.DocTestRunner()
    assert sum(runner.run(test).failed for test in tests) == 0


@pytest.mark.parametrize(
    "text",
    [case(t, p.name, "from flax" in t) for p, t in PAGES.items() if snippets(t)],
)
@pytest.mark.slow
def test_snippets_run(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for code in snippets(text):
        if code.startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(code, {}, "snippet", None, 0)
            test.globs = namespace
            assert doctest.DocTestRunner().run(test, clear_globs=False).failed == 0
        else:
            exec(compile(code, "snippet.py", "exec"), namespace)


MODULES = [
    module.name
    for module in pkgutil.walk_packages(jaxact.__path__, "jaxact.")
    if ">>>"
    in Path(module.module_finder.find_spec(module.name).origin).read_text("utf-8")
]


@pytest.mark.parametrize("name", [case(m, m, m in FLAX_MODULES) for m in MODULES])
@pytest.mark.slow
def test_docstring_examples(name):
    names = {"jax": jax, "jnp": jnp, "jaxact": jaxact}
    tests = doctest.DocTestFinder().find(
        importlib.import_module(name), extraglobs=names
    )
    assert any(test.examples for test in tests)
    run_doctests(tests)


def test_the_tables_match_the_registry():
    assert manual.updated() == PAGES[manual.PAGE], "run python -m tests.tools.manual"


@pytest.mark.parametrize(
    "name", [case(m, m, m in FLAX_MODULES) for m in reference.MODULES]
)
def test_every_public_name_is_in_the_manual(name):
    # The reference is generated, and has every name whether it is explained or not.
    written = "".join(text for page, text in PAGES.items() if page != reference.PAGE)
    code = " ".join(re.findall(r"`[^`\n]+`", written))
    assert set(importlib.import_module(name).__all__) <= set(re.findall(r"\w+", code))


def test_links_lead_somewhere():
    for page, text in PAGES.items():
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
    for page in ROOT.glob("docs/*.md"):
        assert f"(docs/{page.name})" in PAGES[ROOT / "README.md"]
