"""The `jaxact` command. Each subcommand imports what it needs only when it runs."""

import argparse
import ast
import functools
import importlib
import importlib.util
import inspect
import json
import math
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import jaxact

_TARGET = (
    "a name, module:function or file.py:function, with any parameters in "
    "parentheses: 'elu(alpha=0.5)'"
)
_DTYPES = "float32", "bfloat16", "float16"
FAILED, MISUSED = 1, 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "jaxact", description="Verify activation functions."
    )
    parser.add_argument("--debug", action="store_true", help="show errors in full")
    commands = parser.add_subparsers(required=True, metavar="command")

    def command(run: Any, targets: bool = True) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            run.__name__[1:], help=run.__doc__, description=run.__doc__
        )
        sub.set_defaults(run=run)
        if targets:
            sub.add_argument("targets", nargs="+", metavar="target", help=_TARGET)
        sub.add_argument("--json", action="store_true", help="print JSON")
        return sub

    command(_list, targets=False)
    command(_describe)
    audit, check, plot = command(_audit), command(_check), command(_plot)
    for sub in audit, check:
        sub.add_argument(
            "--dtype",
            choices=_DTYPES,
            action="append",
            help="repeatable (default: all)",
        )
    for sub in audit, plot:
        sub.add_argument(
            "--reference",
            metavar="TARGET",
            help="the true function (default: the target)",
        )
    audit.add_argument("--exhaustive", action="store_true", help="try all of float32")
    pair: dict[str, Any] = {"nargs": 2, "type": float, "metavar": ("LOW", "HIGH")}
    check.add_argument(
        "--domain", default=(-math.inf, math.inf), help="the inputs to try", **pair
    )
    check.add_argument(
        "--surrogate", action="store_true", help="the slope is not meant to be exact"
    )
    plot.add_argument("--kind", choices=("curves", "errors", "depth"), default="curves")
    plot.add_argument("--dtype", choices=_DTYPES, help="for errors (default: float32)")
    plot.add_argument("--span", help="the inputs to draw", **pair)
    plot.add_argument("--layers", type=int, help="for depth (default: 50)")
    plot.add_argument(
        "-o", "--output", default="jaxact.png", help="(default: %(default)s)"
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    args = _parser().parse_args(argv)
    try:
        status: int | None = args.run(args)
    except (ValueError, TypeError, ImportError, OSError) as error:
        if args.debug:
            raise
        print("jaxact:", " ".join(str(error).split()), file=sys.stderr)
        return MISUSED
    return status or 0


def _load(target: str) -> Any:
    """The function that a target names."""
    call = re.fullmatch(r"(.*?\w)\(([^:]*)\)", target.strip(), re.DOTALL)
    path, params = (call[1], _parameters(call[2])) if call else (target, {})
    origin, _, name = path.rpartition(":")
    if not origin:
        if re.search(r"[.(]", name):
            raise ValueError(f"Cannot read {target!r}. Write {_TARGET}.")
        try:
            return jaxact.get(name, **params)
        except ValueError as error:  # Word the repair for the shell.
            message = str(error).replace("jaxact.names()", "`jaxact list`")
            message = re.sub(
                r"call get\('(\w+)', (.*?)\)\.", r"write '\1(\2)'.", message
            )
            raise ValueError(message) from error
    module = _import(origin)
    try:
        fn = functools.reduce(getattr, name.split("."), module)
    except AttributeError:
        public = [n for n, v in vars(module).items() if callable(v) and n[0] != "_"]
        hint = (
            f" It has {', '.join(public[:12])}{', ...' * (len(public) > 12)}."
            * bool(public)
        )
        raise ValueError(f"{origin} has no {name!r}.{hint}") from None
    if not callable(fn):
        raise ValueError(f"{path} is not a function. Name one that takes an array.")
    if params:
        try:
            inspect.signature(fn).bind_partial(**params)
        except TypeError as error:
            raise ValueError(f"{name}{inspect.signature(fn)} {error}.") from None
    return functools.partial(fn, **params) if params else fn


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
    # As for `python file.py` and `python -m module`, its neighbours can be imported.
    sys.path.insert(0, str(file.parent.resolve() if file else Path.cwd()))
    try:
        if not file:
            return importlib.import_module(origin)
        spec: Any = importlib.util.spec_from_file_location(f"_jaxact_{file.stem}", file)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except Exception as error:  # The user's code may raise anything.
        raise ValueError(
            f"Cannot import {origin}: {type(error).__name__}: {error}. Check the name, "
            "or run `jaxact --debug ...` for the traceback."
        ) from error
    return module


def _show(args: argparse.Namespace, data: Any, *renderables: Any) -> None:
    if args.json:
        # JSON has no inf or NaN, so they become strings that float() reads back.
        strict = json.loads(json.dumps(data), parse_constant=str)
        print(json.dumps(strict, indent=2))
        return
    from rich.console import Console

    console = Console(emoji=False, highlight=False)
    for number, renderable in enumerate(renderables):
        console.line(number > 0)
        console.print(renderable)


def _list(args: argparse.Namespace) -> None:
    """List the activations."""
    from rich.text import Text

    from jaxact._activations import DEFINITIONS, RECORDS
    from jaxact._render import table

    shown, rows = table("name", "kind", "formula"), []
    for r in sorted(RECORDS, key=lambda record: record.name):
        aliases = [n for n, d in DEFINITIONS.items() if d.name == r.name != n]
        formula = r.claims.formula
        shown.add_row(Text(", ".join([r.label, *aliases])), r.kind, Text(formula))
        row = {"name": r.name, "params": r.keywords, "aliases": aliases}
        rows.append(row | {"kind": r.kind, "formula": formula})
    _show(args, rows, shown)


def _describe(args: argparse.Namespace) -> None:
    """Measure the properties of one activation, or compare several."""
    found = jaxact.describe(*map(_load, args.targets))
    each: Any = [found] if len(args.targets) == 1 else found
    _show(args, [description.to_dict() for description in each], found)


def _audit(args: argparse.Namespace) -> None:
    """Find the worst error of value and slope in each dtype."""
    reference = args.reference and _load(args.reference)
    options = {"dtypes": args.dtype or _DTYPES, "exhaustive": args.exhaustive}
    found = [
        jaxact.audit(fn, reference, **options) for fn in [*map(_load, args.targets)]
    ]
    _show(args, [audit.to_dict() for audit in found], *found)


def _check(args: argparse.Namespace) -> int:
    """Look for faults, and exit with status 1 if there is one."""
    from rich.text import Text

    from jaxact.testing import check_activation

    options = {"dtypes": args.dtype or _DTYPES, "domain": tuple(args.domain)}
    results, lines = [], []
    for target, fn in [(target, _load(target)) for target in args.targets]:
        try:
            check_activation(fn, surrogate=args.surrogate, **options)
        except AssertionError as error:
            results.append({"target": target, "passed": False, "fault": str(error)})
            lines.append(Text.assemble(("FAIL ", "red"), str(error)))
        else:
            results.append({"target": target, "passed": True, "fault": None})
            lines.append(Text.assemble(("ok   ", "green"), target))
    _show(args, results, Text("\n").join(lines))
    return 0 if all(result["passed"] for result in results) else FAILED


def _plot(args: argparse.Namespace) -> None:
    """Draw value and slope, error against input, or variance by depth."""
    from rich.text import Text

    draw = getattr(importlib.import_module("jaxact.plot"), args.kind)
    given = {n: getattr(args, n) for n in ("reference", "dtype", "span", "layers")}
    options = {name: value for name, value in given.items() if value is not None}
    for name in options.keys() - inspect.signature(draw).parameters.keys():
        raise ValueError(
            f"--{name} does not apply to --kind {args.kind}. Leave it out."
        )
    if args.reference:
        options["reference"] = _load(args.reference)
    draw(*map(_load, args.targets), **options).savefig(args.output, dpi=120)
    _show(args, {"output": args.output}, Text(f"wrote {args.output}"))
