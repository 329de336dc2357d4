"""First-call times of `jaxact.meanfield`, and `dks` beside the `dks` package.

    python -m tests.benchmarks.meanfield [calls | peer | accuracy]

Each time comes from a fresh process, so it includes tracing and compiling. It leaves
out importing JAX, starting its backend and importing the module under test. The peer
is optional: `pip install dks absl-py autograd`.
"""

import importlib.util
import statistics
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
from scipy.stats import norm

from jaxact import meanfield

OURS = "import jax; jax.devices(); from jaxact import meanfield as m"
PEER = "from dks.base.activation_transform import get_transformed_activations as shape"
CALLS = [
    ("gain('gelu')", 0.3),
    ("gain(lambda x: x * (x > 0.37))", 0.3),
    ("fixed_point('tanh')", 2),
    ("solve_selu()", 2),
    ("self_normalizing('mish')", 2),
    ("edge_of_chaos('gelu', 0.05)", 2),
    ("dks('gelu', depth=100)", 2),
    ("tat('gelu', depth=100)", 2),
    ("propagate('gelu', 100)", 2),
]
PEER_NAMES = {"tanh": "tanh", "gelu": "gelu", "silu": "swish", "softplus": "softplus"}
PEER_TARGETS = "max_slope_func=lambda x: x**100, max_curv_func=lambda x: 100 * x"


def seconds(setup, call):
    """Return the time of `call` in a new process, and that of a second call."""
    script = f"import timeit; {setup}\nprint(*timeit.repeat(lambda: {call}, number=1"
    output = subprocess.check_output(
        [sys.executable, "-W", "ignore", "-c", script + ", repeat=2))"], text=True
    )
    return tuple(map(float, output.split()))


def calls():
    print(f"{'call':34}{'first, s':>10}{'again, ms':>11}{'target, s':>11}")
    for call, target in CALLS:
        first, again = seconds(OURS, f"m.{call}")
        print(f"{call:34}{first:10.2f}{1e3 * again:11.2f}{target:11}")


def peer():
    if importlib.util.find_spec("dks") is None:
        print("The dks package is not installed.")
        return
    print(f"{'depth 100':34}{'jaxact, s':>10}{'dks, s':>11}{'ratio':>11}")
    for method in "dks", "tat":
        ratios = []
        for name, theirs in PEER_NAMES.items():
            # The peer imports SciPy's solvers with its module, so both start with them.
            setup = f"{OURS}; import scipy.optimize"
            ours, _ = seconds(setup, f"m.{method}({name!r}, depth=100)")
            call = f"shape([{theirs!r}], method={method.upper()!r}, {PEER_TARGETS})"
            other, _ = seconds(PEER, call)
            ratios.append(other / ours)
            print(
                f"{f'{method}({name})':34}{ours:10.2f}{other:11.2f}{ratios[-1]:11.1f}"
            )
        print(
            f"{method + ', geometric mean':55}{statistics.geometric_mean(ratios):11.1f}"
        )


def accuracy(draws=1000):
    """Place a jump and a kink at random, and compare with their closed forms."""
    rng = np.random.default_rng(0)
    worst = dict.fromkeys(["jump", "kink"], 0.0)
    for z, std in zip(
        rng.uniform(-4, 4, draws), 10 ** rng.uniform(-3, 2, draws), strict=True
    ):
        p, density = norm.sf(z), norm.pdf(z)
        first, second = density - z * p, (1 + z * z) * p - z * density
        cases = {
            "jump": (lambda x: x > 1.234, p, p * (1 - p)),
            "kink": (
                lambda x: jnp.maximum(x - 1.234, 0),
                std * first,
                std**2 * (second - first**2),
            ),
        }
        for name, (fn, mean, var) in cases.items():
            got = meanfield.moments(fn, 1.234 - z * std, std**2)
            errors = abs(got.mean - mean) / var**0.5, abs(got.var / var - 1)
            worst[name] = max(worst[name], *errors)
    for name, error in worst.items():
        print(f"worst relative error over {draws} places of a {name}: {error:.1e}")


if __name__ == "__main__":
    parts = {"calls": calls, "peer": peer, "accuracy": accuracy}
    for part in sys.argv[1:] or parts:
        parts[part]()
