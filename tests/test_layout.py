"""The layers of the package, its public names, and what a release stored."""

import ast
import base64
import graphlib
import pickle
import pydoc
import re
from pathlib import Path

import jax.numpy as jnp

import jaxact

PACKAGE = Path(jaxact.__file__).parent
# Each imports only from those before it.
LAYERS = [
    *(
        "_jaxpr",
        "_core",
        "arguments",
        "_kernels",
        "_activations",
        "_sources",
        "_lookup",
    ),
    *("_render", "_exact", "_probe", "meanfield", "_verify", "_rewrite"),
    *("_diagnose", "testing", "plot", "keras"),
    *("_layers", "nnx", "linen", "_cli", "__main__"),
]
SOURCES = {
    ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(
        ".__init__"
    ): path.read_text("utf-8")
    for path in PACKAGE.rglob("*.py")
    if path != PACKAGE / "__init__.py"
}


def imports(module):
    """Each module of jaxact that it imports from, with the name that it takes."""
    for node in ast.walk(ast.parse(SOURCES[module])):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxact"):
            for alias in node.names:
                full = f"{node.module}.{alias.name}".removeprefix("jaxact.")
                yield (full, "") if full in SOURCES else tuple(full.rsplit(".", 1))


def test_imports_go_one_way():
    graph = {m: {source for source, _ in imports(m)} for m in SOURCES}
    graphlib.TopologicalSorter(graph).prepare()  # It raises on a cycle.
    for module, sources in graph.items():
        own, *others = (LAYERS.index(m.split(".")[0]) for m in (module, *sources))
        assert max(others, default=own) <= own, module


def test_no_module_imports_another_s_private_name():
    for module in SOURCES:
        for source, name in imports(module):
            package, _, leaf = source.partition(".")
            assert not name.startswith("_"), module
            assert not leaf.startswith("_") or module.startswith(package), module


def test_jax_s_semi_public_parts_stand_in_one_package():
    modules = r"jax\.(_src|extend|interpreters|experimental\.pallas|core\.(?!Tracer))"
    pattern = modules + r"|source_info|\.primitive\b"
    users = {m.split(".")[0] for m, text in SOURCES.items() if re.search(pattern, text)}
    assert users == {"_jaxpr"}


def test_the_public_names():
    assert {"Audit", "Description", "Diagnosis", "meanfield", "nnx"} <= set(dir(jaxact))
    assert all(hasattr(jaxact, name) for name in jaxact.__all__)
    assert isinstance(jaxact.describe("relu"), jaxact.Description)
    assert re.fullmatch(r"\d+\.\d+\.\d+", jaxact.__version__)


def test_what_get_returns_shows_its_function_s_docstring():
    text = pydoc.render_doc(jaxact.get("elu", alpha=0.5))
    assert "The exponential linear unit" in text


def test_a_name_stands_for_its_activation():
    x = jnp.array([[-1.0, 2.0]])
    assert jaxact.activation_stats("relu", x).dead == 0.5
    assert jaxact.meanfield.Shaped("relu", 1, 0, 0, 2)(x).tolist() == [[0, 4]]
    spike = jaxact.get("step", surrogate="sigmoid")
    assert spike == jaxact.get("step", surrogate=jaxact.sigmoid)


# [gelu, get("elu", alpha=0.5), Shaped(relu, 2.0, 1.0, -0.5, 3.0)], from jaxact 0.1.0
STORED = """
gASVOwEAAAAAAABdlCiMHmpheGFjdC5fYWN0aXZhdGlvbnMuc2VsZl9nYXRlZJSMBGdlbHWUk5SM
GmpheGFjdC5fYWN0aXZhdGlvbnMubG9va3VwlIwKQ29uZmlndXJlZJSTlCmBlH2UKIwIZnVuY3Rp
b26UjB9qYXhhY3QuX2FjdGl2YXRpb25zLmV4cG9uZW50aWFslIwDZWx1lJOUjAZwYXJhbXOUfZSM
BWFscGhhlEc/4AAAAAAAAHOMCF9fbmFtZV9flGgLdWKMGGpheGFjdC5tZWFuZmllbGQuX3NoYXBl
ZJSMBlNoYXBlZJSTlCiMHmpheGFjdC5fYWN0aXZhdGlvbnMucmVjdGlmaWVyc5SMBHJlbHWUk5RH
QAAAAAAAAABHP/AAAAAAAABHv+AAAAAAAABHQAgAAAAAAAB0lFKUZS4=
"""


def test_what_the_first_release_pickled_still_opens():
    gelu, elu, shaped = pickle.loads(base64.b64decode(STORED))
    assert (gelu, elu) == (jaxact.gelu, jaxact.get("elu", alpha=0.5))
    assert (elu(-jnp.inf), shaped(1.0)) == (-0.5, 7.5)
