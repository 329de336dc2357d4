"""Write docs/reference.md from the docstrings: `python -m tests.tools.reference`."""

import collections
import functools
import importlib
import inspect
import re
import textwrap
from pathlib import Path

from jaxact._core.definition import definition_of

PAGE = Path(__file__).parents[2] / "docs/reference.md"
MODULES = [
    "jaxact",
    "jaxact.arguments",
    "jaxact.meanfield",
    "jaxact.plot",
    "jaxact.testing",
    "jaxact.testing.strategies",
    "jaxact.nnx",
    "jaxact.linen",
]
# The first line keeps `ruff format` from rewriting the page's code.
INTRODUCTION = """\
<!-- fmt:off -->

# Reference

This page gives the signature and the docstring of every public name. The examples
assume `import jax, jax.numpy as jnp, jaxact`.

`python -m tests.tools.reference` writes the page. To change it, edit a docstring and
run that command."""
WIDTH = 88

# A code span, in Markdown's or Sphinx's notation; or else a character that Markdown may
# take for markup. An underscore inside a word is never that, nor a bracket by itself.
INLINE = re.compile(
    r"(?::\w+:)?(?P<ticks>`+)(?P<code>.+?)(?P=ticks)"
    r"|[\\`*<&~$]|(?<![^\W_])_|_(?![^\W_])|(?<=\])\("
)


def prose(text):
    """One line of Markdown that renders as this text."""
    line = INLINE.sub(
        lambda m: f"`{m['code']}`" if m["code"] else "\\" + m[0], " ".join(text.split())
    )
    # At the start of a line, these would open a heading, a quotation, a list or a link.
    return re.sub(r"^(\d+(?=[.)] )|(?=[-+#>\[]))", r"\1\\", line)


def fenced(language, text):
    return f"```{language}\n{text}\n```"


def section(title, body):
    """Such as `Args:`, with its entries as a list."""
    entries = [
        re.fullmatch(r"([\w*.]+): (.*)", entry, re.DOTALL)
        for entry in re.split(r"\n(?=\S)", textwrap.dedent(body))
    ]
    if not all(entries):
        return f"{title}: {prose(body)}"
    return "\n".join([f"{title}:\n", *(f"- `{e[1]}`: {prose(e[2])}" for e in entries)])


def block(text):
    if text.startswith(">>>"):
        return fenced("pycon", text)
    if text.startswith(" "):
        return fenced("text", textwrap.dedent(text))
    if text.startswith("- "):
        return "\n".join(f"- {prose(item)}" for item in re.split(r"(?m)^- ", text)[1:])
    if match := re.fullmatch(r"(\w+):\n( .*)", text, re.DOTALL):
        return section(*match.groups())
    return prose(text)


def markdown(docstring):
    """The blocks of a docstring. Python 3.13 strips its indentation, and 3.11 not."""
    return [
        block(b) for b in re.split(r"\n\n+", inspect.cleandoc(docstring or "")) if b
    ]


class Default:
    """Shows a dtype or a function by its name, and another opaque object as `...`."""

    def __init__(self, value):
        self.value = value

    def __repr__(self):
        text = getattr(self.value, "__name__", repr(self.value))
        return "..." if text.startswith("<") else text


def is_ours(value):
    """Whether it is a function or a class that jaxact defines."""
    return callable(value) and str(getattr(value, "__module__", "")).startswith(
        "jaxact"
    )


def signature(name, fn):
    """Without annotations, which each release of Python and of JAX prints its way."""
    owner = fn.__init__ if inspect.isclass(fn) and not issubclass(fn, tuple) else fn
    hidden = {"self", *("parent", "name") * name.startswith("jaxact.linen.")}
    parameters = []
    for p in inspect.signature(owner).parameters.values():
        if p.name not in hidden and not p.name.startswith("_"):
            default = p.empty if p.default is p.empty else Default(p.default)
            parameters.append(p.replace(annotation=p.empty, default=default))
    line = f"{name}{inspect.Signature(parameters)}"
    lines = textwrap.wrap(line, WIDTH, subsequent_indent="    ", break_long_words=False)
    return fenced("py", "\n".join(lines))


def members(cls):
    """The public methods and properties that jaxact gives a class, by name."""
    found = {}
    for base in reversed(cls.__mro__):
        for name, member in vars(base).items():
            # Linen wraps each method, also those that it supplies itself.
            fn = getattr(member, "fget", getattr(member, "func", member))
            if is_ours(fn) and (name == "__call__" or not name.startswith("_")):
                found[name] = member
    return found


def entry(name, value):
    """The blocks under the heading of a function or a class."""
    yield signature(name, value)
    yield from markdown(value.__doc__)
    found = members(value) if inspect.isclass(value) else {}
    kinds = property | functools.cached_property
    if properties := {n: m for n, m in found.items() if isinstance(m, kinds)}:
        yield "Properties:"
        yield "\n".join(
            f"- `{n}`: {prose(m.__doc__ or '')}".rstrip(": ")
            for n, m in properties.items()
        )
    for method in (n for n in found if n not in properties):
        yield f"#### `{value.__name__}.{method}`"
        yield signature(method, found[method])
        yield from markdown(found[method].__doc__)


def chapter(module):
    """The blocks of one module, with the activations first."""
    values = {name: getattr(module, name) for name in module.__all__}
    names = sorted(values, key=lambda n: (not definition_of(values[n]), n.lower(), n))
    documented = [name for name in names if is_ours(values[name])]
    yield f"## `{module.__name__}`"
    yield from markdown(module.__doc__)
    if others := [f"`{n}`" for n in names if n not in documented]:
        yield f"Besides the names below, it exports {', '.join(others)}."
    anchors, seen = [], collections.Counter()
    for name in documented:
        # GitHub's anchor, which numbers the headings that differ only in case.
        anchor = f"{module.__name__}{name}".replace(".", "").lower()
        suffix = f"-{seen[anchor]}" if seen[anchor] else ""
        anchors.append(f"[`{name}`](#{anchor}{suffix})")
        seen[anchor] += 1
    yield ",\n".join(anchors)
    for name in documented:
        yield f"### `{module.__name__}.{name}`"
        if (own := values[name].__name__) != name and own in values:
            yield f"Another name for `{own}`."
        else:
            yield from entry(f"{module.__name__}.{name}", values[name])


def page():
    contents = "\n".join(f"- [`{m}`](#{m.replace('.', '')})" for m in MODULES)
    blocks = [b for m in MODULES for b in chapter(importlib.import_module(m))]
    return "\n\n".join([INTRODUCTION, contents, *blocks]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
