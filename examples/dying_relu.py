"""Kill ReLU units on the digits in two ways, then measure each cure.

python examples/dying_relu.py [FIGURE.png]
"""

import dataclasses
import functools
import itertools
import sys

import digits
import jax
import jax.numpy as jnp
import numpy as np
import optax
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

import jaxact

SIZES = (64, 32, 32, 10)
EPOCHS, BATCH = 12, 64
LOW_RATE = 0.01


@dataclasses.dataclass(frozen=True)
class Setup:
    activation: str = "relu"
    rate: float = LOW_RATE
    bias: float = 0.0
    recycle: bool = False


CAUSES = {"high learning rate": Setup(rate=0.1), "negative bias": Setup(bias=-3.0)}


@dataclasses.dataclass(frozen=True)
class Run:
    params: list
    reports: list  # on the whole training set: at the start, and after each epoch
    accuracy: float  # on the test set

    @property
    def dead(self) -> list[float]:
        """The share of all hidden units that are dead, through training."""
        return [np.mean([layer.dead for layer in r.layers]) for r in self.reports]


def initialize(bias: float, seed: int) -> list:
    rng = np.random.default_rng(seed)
    return [
        {
            "weights": np.float32(rng.normal(0, (2 / rows) ** 0.5, (rows, columns))),
            "bias": np.full((1, columns), bias, np.float32),
            "alpha": np.full(columns, 0.25, np.float32),  # Only prelu uses it.
        }
        for rows, columns in itertools.pairwise(SIZES)
    ]


def network(activation: str, params: list, x: jax.Array) -> jax.Array:
    *hidden, last = params
    for layer in hidden:
        learned = {"alpha": layer["alpha"]} if activation == "prelu" else {}
        x = jaxact.get(activation, **learned)(x @ layer["weights"] + layer["bias"])
    return x @ last["weights"] + last["bias"]


@functools.partial(jax.jit, static_argnums=0)
def epoch(activation, rate, params, state, images, labels, test_images):
    def loss(params, x, y):
        log_p = jaxact.log_softmax(network(activation, params, x))
        return -jnp.take_along_axis(log_p, y[:, None], axis=1).mean()

    def step(carry, batch):
        params, state = carry
        updates, state = optax.adam(rate).update(jax.grad(loss)(params, *batch), state)
        return (optax.apply_updates(params, updates), state), None

    (params, state), _ = jax.lax.scan(step, (params, state), (images, labels))
    return params, state, network(activation, params, test_images).argmax(axis=1)


def recycle(params: list, state, report: jaxact.Diagnosis, seed: int):
    """Restart the dormant units, as in Sokar et al. (2023), arXiv:2302.12902.

    Their incoming weights are drawn anew, and their outgoing ones become 0, so that the
    network computes nearly what it did. Adam forgets what it knew of both.
    """

    def restarted(tree: list, fresh: list) -> list:
        tree = jax.tree.map(np.array, tree)
        for n, layer in enumerate(report.layers):
            for name in "weights", "bias":
                units = layer.dormant_units
                tree[n][name][:, units] = fresh[n][name][:, units]
        for n, layer in enumerate(report.layers):
            tree[n + 1]["weights"][layer.dormant_units] = 0
        return tree

    adam, *rest = state
    zeros = jax.tree.map(np.zeros_like, params)
    adam = adam._replace(mu=restarted(adam.mu, zeros), nu=restarted(adam.nu, zeros))
    return restarted(params, initialize(0.0, seed)), (adam, *rest)


def train(setup: Setup, data, params: list | None = None, seed: int = 0) -> Run:
    """Train with Adam, from `params` or from a fresh start."""
    (x, y), (x_test, y_test) = data
    params = params or initialize(setup.bias, seed)
    state = optax.adam(setup.rate).init(params)
    rng = np.random.default_rng(seed)
    reports = [jaxact.diagnose(network, setup.activation, params, x)]
    for n in range(EPOCHS):
        if setup.recycle:
            params, state = recycle(params, state, reports[-1], seed + 1 + n)
        order = rng.permutation(len(x))[len(x) % BATCH :].reshape(-1, BATCH)
        params, state, guesses = epoch(
            setup.activation, setup.rate, params, state, x[order], y[order], x_test
        )
        reports.append(jaxact.diagnose(network, setup.activation, params, x))
    return Run(params, reports, float(np.mean(np.asarray(guesses) == y_test)))


def still_dead(run: Run, data) -> float:
    """The share of a run's dead units that stay dead through more, gentle training."""
    before, *later = (
        np.concatenate([layer.stats.dead_mask for layer in report.layers])
        for report in train(Setup(), data, run.params).reports
    )
    return float(np.all(later, axis=0)[before].mean())


def experiment(data, seed: int = 0) -> dict[str, dict[str, Run]]:
    """For each cause, a run with each cure. A cure changes one thing, from epoch 0."""
    results = {}
    for cause, setup in CAUSES.items():
        cures = {
            "none": {},
            "lower rate": {"rate": setup.rate / 10},
            "bias 0.01": {"bias": 0.01},
            "recycling": {"recycle": True},
        } | {n: {"activation": n} for n in ("leaky_relu", "prelu", "elu", "selu")}
        results[cause] = {
            cure: train(dataclasses.replace(setup, **change), data, seed=seed)
            for cure, change in cures.items()
        }
    return results


def plot(results: dict[str, dict[str, Run]]) -> Figure:
    figure = Figure((10, 4), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True)
    for axes, (cause, runs) in zip(panels, results.items(), strict=True):
        for (cure, run), marker in zip(runs.items(), "os^Pv<>D", strict=True):
            axes.plot(run.dead, marker=marker, fillstyle="none", label=cure)
        axes.set(title=cause, xlabel="epoch")
    panels[0].set(ylabel="dead units", ylim=(-0.03, 1.03))
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    labels = panels[0].get_legend_handles_labels()
    figure.legend(*labels, loc="outside right center", title="cure", frameon=False)
    return figure


def main(path: str = "dying_relu.png") -> dict[str, dict[str, Run]]:
    data = digits.load()
    results = experiment(data)
    for cause, runs in results.items():
        print(f"ReLU with a {cause}\n\n{runs['none'].reports[-1]}\n")
        print(
            f"{still_dead(runs['none'], data):.0%} of the dead units stay dead through "
            f"{EPOCHS} more epochs at a rate of {LOW_RATE}.\n"
        )
        print(f"{'cure':12}{'dead':>6}{'saturated':>11}{'accuracy':>10}")
        for cure, run in runs.items():
            saturated = np.mean([layer.saturated for layer in run.reports[-1].layers])
            print(f"{cure:12}{run.dead[-1]:6.0%}{saturated:11.0%}{run.accuracy:10.1%}")
        print()
    plot(results).savefig(path)
    print(f"The dead share through training is drawn in {path}.")
    return results


if __name__ == "__main__":
    main(*sys.argv[1:])
