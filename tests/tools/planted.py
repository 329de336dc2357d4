"""Plant one fault at a time in the prover, and see that a quick test fails.

`python -m tests.tools.planted [WORD ...]` tries each fault, or those with a WORD in
their path or code. It exits with status 1 if one survives, or no longer fits the
source. They are planted in memory, so that one process and its compiled programs serve.
"""

import contextlib
import importlib
import inspect
import io
import sys
import types

import pytest

from jaxact._exact import calculus, specials

# For each source file, the tests to run and the faults, each as (right, wrong).
FAULTS = {
    ("_verify/limit.py", "prove"): [
        ("Limit(1, 1, most), Limit(1, -1, most)", "Limit(1, 1, most)"),
        ("Limit(1, 1, most), Limit(1, -1, most)", "Limit(1, -1, most)"),
        ("Limit(0, -1, -low), Limit(0, 1, high)", "Limit(0, 1, high)"),
        ("Limit(0, -1, -low), Limit(0, 1, high)", "Limit(0, -1, -low)"),
        ("[Limit(1, -1, 0)]", "[Limit(1, -1, 1e-20)]"),
        ("[Limit(1, 1, 0)]", "[Limit(1, 1, 1e-20)]"),
        ("[Limit(1, 1, 0)]", "[Limit(1, 1, 0), Limit(1, -1, 0)]"),
        ("if not is_close or", "if True or"),
    ],
    ("_verify/prove.py", "prove reading"): [
        ("for limit in limits:", "for limit in limits[:2]:"),
        ("result = result and found", "result = found"),
        ("if found.undefined:", "if False:"),
        ("if found.resisted:", "if False:"),
        ("found.reached > limit.ceiling", "found.reached >= limit.ceiling"),
        ("if math.isfinite(y):", "if False:"),
        ("max(low, -_LARGEST)", "max(low, -1e30)"),
        ("min(high, _LARGEST)", "min(high, 1e30)"),
        ("root if order else with_finite_infinities(root)", "root"),
        ("replace(found, assumptions=assumptions)", "replace(found)"),
    ],
    ("_exact/search.py", "prove exact"): [
        ("part.is_sure and part.top", "part.top"),
        ("for p in stuck + heap[:1]", "for p in heap[:1]"),
        ("for p in stuck + heap[:1]", "for p in stuck"),
        ("for part in stuck + heap)", "for part in stuck + heap[-1:])"),
        ("(start + rise).upper()", "start"),
        ("sign = 1 if low > 0 else -1", "sign = 1"),
        ("witness = y.low, point", "witness = y.high, point"),
        ("return None if box.doubts else y", "return y"),
        ("(self._quantity(split)).high", "(self._quantity(split)).low"),
    ],
    ("_exact/box.py", "prove exact"): [
        ("self._chosen.get((p, q)) or self._chosen.get((q, p))", "self._chosen"),
        ("operator.lt if f.open else", "operator.le if f.open else"),
        ("self[p].low > self[q].high", "self[p].low >= self[q].high"),
        ("else NOT_NEGATIVE", "else NOTHING"),
    ],
    ("_exact/calculus.py", "prove exact"): [
        ("slope if joined else", "slope if True else"),
        ("given(2), given(3)", "given(2), given(2)"),
    ],
    ("_exact/functions.py", "prove"): [("with _precision_lock, ctx", "with ctx")],
    ("_exact/specials.py", "rules reading"): [
        ("param=next(_coins)", "param=0"),
        ("_one_of(0.0, -0.0)", "_one_of(0.0)"),
        ("extent(p).low > extent(q).high", "extent(p).low >= extent(q).high"),
    ],
    ("_exact/lowering.py", "reading"): [
        ("is_aligned and not transposes", "is_aligned"),
        ("is_aligned and not transposes", "not transposes"),
        ("as_nodes(fill).item()", "constant(math.nan)"),
        ("        require_sound_constants(result)\n", ""),
    ],
    ("_verify/premises.py", "reading"): [
        ("for rank in 2, 3, 4:", "for rank in 2, 3:"),
        ("    _require_one_source(u)\n", ""),
    ],
    ("_verify/every_input.py", "every_input"): [
        ("range(-last - 1, last + 1)", "range(-last, last + 1)"),
        ("range(0, steps, _CHUNK - 1)", "range(0, steps, _CHUNK)"),
        ("if math.isnan(greatest):", "if False:"),
        ("max(limit.sign * least, limit.sign * greatest)", "limit.sign * greatest"),
        ("y[1:] > y[:-1]", "y[1:] >= y[:-1]"),
        ("~(rise <= allowed)", "rise > allowed"),
        ("ties & (lost > 0)", "ties & (lost < 0)"),
        ("not abs(greatest - least) <= abs(least)", "False"),
        ("np.diff(x).min()", "np.diff(x).max()"),
        ("not in positions.OPAQUE", "in ()"),
    ],
    ("_cli/commands.py", "cli"): [("0 if all(found) else", "0 if any(found) else")],
}


def compiled(code):
    """The code of each function and method in that of a module, by its full name."""
    found = {code.co_qualname: code}
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            found |= compiled(inner)
    return found


def load(module, source):
    """Give a module's functions the code that they have in `source`."""
    code = compiled(compile(source, module.__file__, "exec"))
    classes = filter(inspect.isclass, vars(module).values())
    for owner in module, *classes:
        for fn in map(inspect.unwrap, filter(callable, vars(owner).values())):
            is_own = (
                inspect.isfunction(fn) and fn.__code__.co_filename == module.__file__
            )
            if is_own and fn.__name__ != "<lambda>":
                fn.__code__ = code[fn.__code__.co_qualname]
    for cached in calculus.derivative, calculus.by_cases, calculus.factored:
        cached.cache_clear()
    specials._specials.clear()


def passes(names):
    files = [f"tests/verify/test_{name}.py" for name in names.split()]
    chosen = ["-k", "prove"] if names == "cli" else []
    # The plugins were imported by an earlier run, which pytest warns of.
    quiet = "-W", "ignore::pytest.PytestAssertRewriteWarning"
    with contextlib.redirect_stdout(io.StringIO()) as report:
        status = pytest.main(["-n", "0", "-x", "--tb=no", *quiet, *files, *chosen])
    assert status in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED), (
        report.getvalue()
    )
    return status == pytest.ExitCode.OK, report.getvalue().partition("::")[2].split(
        "\n"
    )[0]


def main(*words):
    survivors = 0
    for (name, tests), faults in FAULTS.items():
        module = importlib.import_module(f"jaxact.{name[:-3]}".replace("/", "."))
        source = inspect.getsource(module)
        for right, wrong in faults:
            if words and not any(word in name + right for word in words):
                continue
            load(module, source.replace(right, wrong))
            has_survived, test = passes(tests)
            has_survived |= source.count(right) != 1
            survivors += has_survived
            verdict = "SURVIVED" if has_survived else f"caught by {test}"
            print(f"{name}: {right!r} as {wrong!r}\n    {verdict}", flush=True)
        load(module, source)
    return survivors > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
