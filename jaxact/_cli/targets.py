"""From the words on a command line to the function that they name."""

import ast
import functools
import importlib
import importlib.util
import inspect
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import jaxact
from jaxact._cli.folders import Folders

FORMS = (
    "a name, module:function or file.py:function, with any parameters in "
    "parentheses: 'elu(alpha=0.5)'"
)
SEE_TRACEBACK = "Run `jaxact --debug ...` for the traceback."
_MOST_NAMES = 12  # in a hint


def load(targets: Sequence[str], folders: Folders) -> list[Any]:
    """The functions that the targets name."""
    origins = [origin for origin, _, _ in map(_parts, targets) if origin]
    are_apart = len(set(map(_folder, origins))) > 1
    return [_load(target, folders, are_apart) for target in targets]


def _parts(target: str) -> tuple[str, str, dict[str, Any]]:
    """Its module or file, the function's name, and its parameters."""
    call = re.fullmatch(r"(.*?\w)\(([^:]*)\)", target.strip(), re.DOTALL)
    path, params = (call[1], _parameters(call[2])) if call else (target, {})
    origin, _, name = path.rpartition(":")
    return origin, name, params


def _folder(origin: str) -> Path:
    return (Path(origin).parent if origin.endswith(".py") else Path.cwd()).resolve()


def _load(target: str, folders: Folders, are_apart: bool) -> Any:
    origin, name, params = _parts(target)
    if not origin:
        if re.search(r"[.(]", name):
            raise ValueError(f"Cannot read {target!r}. Write {FORMS}.")
        try:
            return jaxact.get(name, **params)
        except ValueError as error:  # Word the repair for the shell.
            message = str(error).replace("jaxact.names()", "`jaxact list`")
            message = re.sub(
                r"call get\('(\w+)', (.*?)\)\.", r"write '\1(\2)'.", message
            )
            raise ValueError(message) from error
    enter = functools.partial(folders.enter, _folder(origin))
    enter()
    module = _import(origin)
    try:
        fn = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        public = [n for n, v in vars(module).items() if callable(v) and n[0] != "_"]
        listed = [*public[:_MOST_NAMES], "..."] if public[_MOST_NAMES:] else public
        hint = f" It has {', '.join(listed)}." if listed else ""
        raise ValueError(f"{origin} has no {name!r}.{hint}") from None
    if not callable(fn):
        raise ValueError(
            f"{origin}:{name} is not a function. Name one that takes an array."
        )
    if params:
        try:
            inspect.signature(fn).bind_partial(**params)
        except TypeError as error:
            raise ValueError(f"{name}{inspect.signature(fn)} {error}.") from None
    if are_apart:
        fn = _after(enter, fn, name)
    return functools.partial(fn, **params) if params else fn


def _after(enter: Callable[[], None], fn: Any, name: str) -> Any:
    """`fn` in its own folder, since it may import more as it runs."""

    @functools.wraps(fn)
    def entered(*args: Any, **kwargs: Any) -> Any:
        enter()
        return fn(*args, **kwargs)

    entered.__name__ = name
    return entered


def _parameters(text: str) -> dict[str, Any]:
    """Read `name=literal, ...` without running any of it."""
    try:
        call: Any = ast.parse(f"f({text})", mode="eval").body
        if not call.args and call.func.id == "f" and all(k.arg for k in call.keywords):
            return {k.arg: ast.literal_eval(k.value) for k in call.keywords}
    except (SyntaxError, ValueError, AttributeError):
        pass
    raise ValueError(
        f"Cannot read the parameters ({text}). Write each as a name and a Python "
        "literal: (alpha=0.5, approximate=False)."
    )


def _import(origin: str) -> ModuleType:
    file = Path(origin) if origin.endswith(".py") else None
    if file and not file.is_file():
        raise ValueError(f"There is no file {origin}. Check the path.")
    try:
        if not file:
            return importlib.import_module(origin)
        spec: Any = importlib.util.spec_from_file_location(f"_jaxact_{file.stem}", file)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:  # The user's code may raise anything.
        raise ValueError(
            f"Cannot import {origin}: {type(error).__name__}: {error}. Check its name, "
            f"and what it runs at its top level. {SEE_TRACEBACK}"
        ) from error
    return module
