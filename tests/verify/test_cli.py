import io
import json
import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest

import jaxact
from jaxact._cli import main

SOURCE = """
import jax.numpy as jnp

def capped(x, top=1.0):
    return jnp.minimum(x, top)

def naive(x):
    return jnp.log(1 + jnp.exp(x))

def noisy(x):
    print("tracing")
    return jnp.tanh(x)

def crashes(x):
    return {}["key"]

def asserts(x):
    assert x.ndim > 5

def exits(x):
    raise SystemExit

def branches(x):
    return x if x.sum() > 0 else -x

print("loading")
"""


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(SOURCE)
    (tmp_path / "broken.py").write_text("1 / 0")
    (tmp_path / "script.py").write_text("import sys; g = abs; sys.exit(0)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("COLUMNS", "80")

    def run(*args, status=0):
        assert main(args) == status
        out, err = capsys.readouterr()
        if "--json" in args:
            return json.loads(out, parse_constant=pytest.fail)
        return err if status == 2 else out

    return run


def test_list(run):
    rows = run("list", "--json")
    assert {n for r in rows for n in (r["name"], *r["aliases"])} == set(jaxact.names())
    assert "max(0, x)" in run("list")


def test_describe_takes_each_kind_of_target(run):
    targets = "elu(alpha=0.5)", "jax.nn:relu6", "mine.py:capped(top=2.5)", "mine:capped"
    found = run("describe", *targets, "--json")
    assert [d["kinks"] for d in found] == [[0], [0, 6], [2.5], [1]]
    assert found[2]["name"] == "capped(top=2.5)"
    assert list(map(float, found[0]["range"])) == [-0.5, float("inf")]
    assert "kink at 0" in run("describe", "relu")


def test_audit(run):
    args = "audit", "jax.numpy:tanh", "--reference", "tanh", "--dtype", "bfloat16"
    (found,) = run(*args, "--seconds", "60", "--json")
    assert list(found["dtypes"]) == ["bfloat16"]
    assert found["dtypes"]["bfloat16"]["lost_slopes"] > 0
    assert "jnp.tanh against tanh" in run(*args)


@pytest.mark.slow
def test_check_exits_with_1_on_a_fault(run):
    args = "check", "--dtype", "float16"
    bad, good = run(*args, "mine.py:naive", "relu", "--json", status=1)
    assert (bad["passed"], good["passed"]) == (False, True)
    assert "non-finite value in float16" in bad["fault"]
    assert run(*args, "mine.py:naive", "--domain", "-5", "5").startswith("ok")


@pytest.mark.parametrize(
    "kind",
    ["curves", *(pytest.param(k, marks=pytest.mark.slow) for k in ("errors", "depth"))],
)
def test_plot_writes_the_file(run, tmp_path, kind):
    assert run("plot", "relu", "--kind", kind, "-o", "a.svg") == "wrote a.svg\n"
    assert "relu" in (tmp_path / "a.svg").read_text()


@pytest.mark.parametrize(
    ("args", "repair"),
    [
        (["describe", "rellu"], "Did you mean 'relu'"),
        (["describe", "zzz"], "`jaxact list` lists them all"),
        (["describe", "prelu"], "write 'prelu(alpha=...)'"),
        (["describe", "jax.nn.gelu"], "module:function"),
        (["describe", "softmax"], "not elementwise"),
        (["describe", "elu(0.5)"], "a name and a Python literal"),
        (["describe", "elu(alpha=print(1))"], "a name and a Python literal"),
        (["describe", "elu(beta=1)"], "It takes x, alpha"),
        (["audit", "absent.py:f"], "no file absent.py"),
        (["audit", "absent:f"], "No module named 'absent'"),
        (["audit", "broken.py:f"], "ZeroDivisionError"),
        (["check", "mine.py:other"], "It has capped, naive"),
        (["check", "mine.py:jnp"], "not a function"),
        (["check", "mine.py:capped(bottom=1)"], "capped(x, top=1.0)"),
        (["check", "script.py:g"], "Cannot import script.py: SystemExit"),
        (["check", "mine.py:crashes"], "raised KeyError('key')"),
        (["check", "mine.py:asserts"], "raised AssertionError"),
        (["check", "mine.py:exits"], "raised SystemExit"),
        (["audit", "mine.py:crashes"], "raised KeyError('key')"),
        (["prove", "relu"], "Give a claim"),
        (["plot", "relu", "--layers", "3"], "--layers does not apply"),
        (["plot", "relu", "-o", "absent/a.png"], "No such file or directory"),
    ],
)
def test_a_mistake_gets_one_line_with_the_repair(run, args, repair):
    (line,) = run(*args, status=2).removeprefix("loading\n").splitlines()
    assert repair in line


def test_a_target_that_cannot_be_traced_fails_its_check(run):
    assert "fails under jit" in run("check", "mine.py:branches", status=1)


@pytest.mark.slow
def test_check_takes_a_range_for_a_parameter(run):
    options = "--dtype", "float16", "--param", "top", "-1e0", "2"
    assert run("check", "mine.py:capped", *options).startswith("ok")


@pytest.mark.parametrize(
    ("args", "status", "verdicts"),
    [
        ("sigmoid --range 0 1 --monotonic --lipschitz 0.25", 0, ["proved"]),
        ("relu gelu --monotonic", 1, ["proved", "refuted"]),
        ("gelu --decreasing --domain -1e1 -1", 0, ["proved"]),
        ("mine.py:noisy --range -inf 0 --domain -inf 0", 0, ["proved"]),
        ("relu silu --lipschitz 1.1 --work 100", 3, ["proved", "undecided"]),
        (
            "mine.py:capped(top=0.1) --range -inf 0.1 --dtype float16 --dtype bfloat16",
            1,
            ["proved", "refuted"],
        ),
    ],
)
def test_prove(run, args, status, verdicts):
    found = run("prove", *args.split(), "--json", status=status)
    assert [proof["verdict"] for proof in found] == verdicts
    assert run("prove", *args.split(), status=status).startswith(verdicts[0])


def test_a_repeated_option_is_an_error(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["prove", "tanh", "--range", "0", "1", "--range", "-1", "1"])
    assert "--range is given twice" in capsys.readouterr().err


@pytest.mark.parametrize(
    "source",
    [
        "import helper\ndef f(x): return helper.g(x)",
        "def f(x):\n from helper import g\n return g(x)",
        "from package.inner import g as f",
    ],
)
def test_each_target_gets_the_modules_of_its_own_folder(run, tmp_path, source):
    for folder, scale in ("a", 1), ("b", 5):
        (tmp_path / folder / "package").mkdir(parents=True)
        (tmp_path / folder / "act.py").write_text(source)
        for file in "helper.py", "package/inner.py":
            helper = f"import jax\ndef g(x): return {scale} * jax.lax.tanh(x)"
            (tmp_path / folder / file).write_text(helper)
    targets, path = ("a/act.py:f", "b/act.py:f", "a/act.py:f"), list(sys.path)
    found = run("prove", *targets, "--range", "-1", "1", "--json", status=1)
    assert [proof["verdict"] for proof in found] == ["proved", "refuted", "proved"]
    assert ("helper" in sys.modules, sys.path) == (False, path)


def test_plot_names_the_file_that_it_wrote(run, tmp_path):
    assert run("plot", "relu", "tanh", "--overlay", "-o", "out") == "wrote out.png\n"
    assert (tmp_path / "out.png").exists()


@pytest.mark.parametrize("encoding", ["cp1252", "ascii"])
@pytest.mark.slow
def test_output_suits_a_stream_of_any_encoding(monkeypatch, encoding):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding))
    print(jaxact.describe("relu", **{"φ": "tanh"}))
    print(jaxact.diagnose(jax.nn.relu, jnp.ones((2, 3))))
    assert main(["list"]) == 0
    sys.stdout.flush()
    text = sys.stdout.buffer.getvalue().decode(encoding)
    assert all(part in text for part in ("\\u03c6", "dormant", "max(0, x)"))


def test_debug_shows_the_traceback(run):
    with pytest.raises(ValueError, match="Cannot import"):
        run("--debug", "audit", "broken.py:f")


@pytest.mark.parametrize(
    ("command", "extra", "package"),
    [("check", "testing", "hypothesis"), ("plot", "plot", "matplotlib")],
)
def test_a_missing_extra_is_named(run, monkeypatch, command, extra, package):
    monkeypatch.delitem(sys.modules, f"jaxact.{extra}", raising=False)
    monkeypatch.setitem(sys.modules, package, None)
    (line,) = run(command, "relu", status=2).splitlines()
    assert line.endswith(f"pip install '.[{extra}]'")


@pytest.mark.slow
def test_help_loads_no_jax_and_a_star_import_no_optional_package():
    code = """
import runpy, sys
sys.argv = ["jaxact", "--help"]
sys.modules.update(dict.fromkeys(["hypothesis", "matplotlib", "flax"]))
try:
    runpy.run_module("jaxact", run_name="__main__")
finally:
    assert "jax" not in sys.modules
    from jaxact import *
    print(describe.__name__, audit.__name__)
"""
    out = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert out.startswith("usage: jaxact")
    assert out.endswith("describe audit\n")
