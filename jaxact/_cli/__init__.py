"""The `jaxact` command: its options, its output and its exit status.

`targets` loads the functions that it names, each among the modules of its own folder
(`folders`), and `commands` runs a tool on them.
"""

import argparse
import contextlib
import io
import json
import re
import sys
from collections.abc import Sequence
from typing import Any

from jaxact._cli import commands
from jaxact._cli.commands import MISUSED, Output
from jaxact._cli.folders import Folders
from jaxact._cli.targets import FORMS, SEE_TRACEBACK, load

_NARROW = "float32", "bfloat16", "float16"
_DTYPES = "float64", *_NARROW
_EIGHT_BITS = "float8_e4m3fn", "float8_e5m2"
_NEGATIVE = re.compile(r"-(\.?\d|inf)", re.IGNORECASE)
_PAIR: dict[str, Any] = {"nargs": 2, "type": float, "metavar": ("LOW", "HIGH")}
_FLAG: dict[str, Any] = {"action": "store_true", "default": None}


class _Once(argparse.Action):
    """Store a value. By default a second would silently replace the first."""

    def __call__(self, parser: Any, args: Any, value: Any, flag: Any = None) -> None:
        if getattr(args, self.dest) is not self.default:
            parser.exit(MISUSED, f"jaxact: {flag} is given twice. Give it once.\n")
        setattr(args, self.dest, value)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "jaxact", description="Verify activation functions."
    )
    parser.add_argument("--debug", action="store_true", help="show errors in full")
    parsers = parser.add_subparsers(required=True, metavar="command")

    def command(name: str, run: Any) -> argparse.ArgumentParser:
        sub = parsers.add_parser(name, help=run.__doc__, description=run.__doc__)
        sub.register("action", None, _Once)
        sub.set_defaults(run=run)
        if name != "list":
            sub.add_argument("targets", nargs="+", metavar="target", help=FORMS)
        sub.add_argument("--json", action="store_true", help="print JSON")
        return sub

    command("list", commands.list_)
    command("describe", commands.describe)
    audit, check, prove, plot = (
        command(name, getattr(commands, name))
        for name in ("audit", "check", "prove", "plot")
    )
    for sub, choices in (audit, (*_DTYPES, *_EIGHT_BITS)), (check, _NARROW):
        about = f"repeatable (default: {', '.join(_NARROW)})"
        sub.add_argument(
            "--dtype", dest="dtypes", choices=choices, action="append", help=about
        )
        sub.add_argument("--surrogate", help="the slope is not the derivative", **_FLAG)
    for sub in audit, check, prove:
        sub.add_argument("--domain", help="the inputs (default: all)", **_PAIR)
    for sub in audit, plot:
        about = "the true function (default: the target's exact formula)"
        sub.add_argument("--reference", metavar="TARGET", help=about)

    audit.add_argument("--exhaustive", help="try all of float32", **_FLAG)
    audit.add_argument("--seconds", type=float, help="for exact values")
    check.add_argument(
        "--param",
        nargs=3,
        action="append",
        metavar=("NAME", "LOW", "HIGH"),
        help="a parameter's values to try; repeatable",
    )

    prove.add_argument("--range", help="it stays within these", **_PAIR)
    direction = prove.add_mutually_exclusive_group()
    for flag, value, never in (
        ("--monotonic", "increasing", "falls"),
        ("--decreasing", "decreasing", "rises"),
    ):
        direction.add_argument(
            flag,
            dest="monotonic",
            action="store_const",
            const=value,
            help=f"it never {never}",
        )
    prove.add_argument(
        "--lipschitz", type=float, metavar="L", help="no slope is steeper"
    )
    prove.add_argument(
        "--dtype",
        dest="dtypes",
        choices=(*_NARROW, *_EIGHT_BITS),
        action="append",
        help="prove it of the code, on every input of this type; repeatable",
    )
    prove.add_argument("--work", type=int, help="interval operations for each bound")

    plot.add_argument("--kind", choices=("curves", "errors", "depth"), default="curves")
    plot.add_argument("--overlay", help="for curves: draw all on shared axes", **_FLAG)
    plot.add_argument("--dtype", choices=_DTYPES, help="for errors (default: float32)")
    plot.add_argument("--span", help="the inputs to draw", **_PAIR)
    plot.add_argument("--layers", type=int, help="for depth (default: 50)")
    plot.add_argument(
        "-o", "--output", default="jaxact.png", help="(default: %(default)s)"
    )
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    words = sys.argv[1:] if argv is None else argv
    # argparse takes -1e3 and -inf for options, but not with a space before them.
    args = _parser().parse_args([f" {w}" if _NEGATIVE.match(w) else w for w in words])
    try:
        with contextlib.redirect_stdout(sys.stderr):  # A target may print.
            output = _run(args)
    except (Exception, SystemExit) as error:  # A target may raise anything.
        if args.debug:
            raise
        message = str(error)
        if not isinstance(error, ValueError | TypeError | ImportError | OSError):
            message = f"A target raised {error!r}. {SEE_TRACEBACK}"
        print("jaxact:", " ".join(message.split()), file=sys.stderr)
        return MISUSED
    _show(output, args.json)
    return output.status


def _run(args: argparse.Namespace) -> Output:
    targets, reference = vars(args).get("targets", []), vars(args).get("reference")
    folders = Folders()
    try:
        if reference is None:
            args.functions = load(targets, folders)
        else:
            *args.functions, args.reference = load([*targets, reference], folders)
        output: Output = args.run(args)
    finally:
        folders.leave()
    return output


def _show(output: Output, as_json: bool) -> None:
    if as_json:
        # JSON has no inf or NaN, so they become strings that float() reads back.
        strict = json.loads(json.dumps(output.data), parse_constant=str)
        print(json.dumps(strict, indent=2))
        return
    from rich.console import Console

    if isinstance(
        sys.stdout, io.TextIOWrapper
    ):  # Its encoding may lack a formula's signs.
        sys.stdout.reconfigure(errors="backslashreplace")
    console = Console(emoji=False, highlight=False)
    for number, renderable in enumerate(output.shown):
        console.line(number > 0)
        console.print(renderable)
