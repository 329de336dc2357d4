"""First-call times of `jaxact.meanfield`, and `dks` beside the `dks` package.

    python -m tests.tools.benchmarks.meanfield [calls | peer | accuracy]

Each time comes from a fresh process, so it includes tracing and compiling. It leaves
out importing JAX, starting its backend and importing the module under test. The peer
is optional: `pip install dks absl-py autograd`.
"""

import importlib.util
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
from scipy.stats import gmean, norm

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
PEER_CALL = (
    "shape([{0!r}], method={1!r}, max_slope_func=lambda x: x**{2}, "
    "max_curv_func=lambda x: {2} * x)"
)


def seconds(setup, *calls):
    """Return the time of each call, made in order in a new process."""
    timed = [f"print(timeit.timeit(lambda: {call}, number=1))" for call in calls]
    script = "\n".join(["import timeit", setup, *timed])
    output = subprocess.check_output([sys.executable, "-W", "ignore", "-c", script])
    return np.array(output.split(), float)


def calls():
    print(f"{'call':34}{'first, s':>10}{'again, ms':>11}{'target, s':>11}")
    for call, target in CALLS:
        first, again = seconds(OURS, f"m.{call}", f"m.{call}")
        print(f"{call:34}{first:10.2f}{1e3 * again:11.2f}{target:11}")


def peer():
    if importlib.util.find_spec("dks") is None:
        print("The dks package is not installed.")
        return
    print(f"{'seconds, jaxact / dks':24}{'first call':>16}{'another depth':>16}")
    for method in "dks", "tat":
        ratios = []
        for name, alias in PEER_NAMES.items():
            ours = seconds(
                f"{OURS}; import scipy.optimize",  # As importing the peer does.
                *(f"m.{method}({name!r}, depth={depth})" for depth in (100, 50)),
            )
            theirs = seconds(
                PEER, *(PEER_CALL.format(alias, method.upper(), d) for d in (100, 50))
            )
            ratios.append(theirs / ours)
            cells = (f"{a:9.2f} / {b:4.2f}" for a, b in zip(ours, theirs, strict=True))
            print(f"{f'{method}({name})':24}{''.join(cells)}")
        first, second = gmean(ratios)
        print(f"{'speed-up, geometric mean':24}{first:16.1f}{second:16.1f}")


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
