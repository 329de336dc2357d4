"""Train a Flax NNX digit classifier with each core activation, and compare them.

With --portable it runs the form of each that a GPU or a TPU gets.
"""

import argparse
import contextlib

import digits
import jax
import optax
import rich
from flax import nnx
from rich.progress import track
from rich.table import Table

import jaxact

WIDTH, STEPS = 64, 200

ACTIVATIONS = {
    "identity": jaxact.identity,
    "step": jaxact.get("step", surrogate=jaxact.sigmoid),
    "sigmoid": jaxact.sigmoid,
    "tanh": jaxact.tanh,
    "relu": jaxact.relu,
    "leaky_relu": jaxact.leaky_relu,
    "prelu": jaxact.nnx.PReLU(),  # A layer, because it learns its slope.
    "elu": jaxact.elu,
    "selu": jaxact.selu,
}


def train(activation, x, y):
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(
        nnx.Linear(64, WIDTH, rngs=rngs),
        activation,
        nnx.Linear(WIDTH, 10, rngs=rngs),
        jaxact.log_softmax,
    )
    optimizer = nnx.Optimizer(model, optax.adam(1e-2), wrt=nnx.Param)

    @nnx.jit
    def update(model, optimizer, x, targets):
        def loss(model):
            return -(model(x) * targets).sum(1).mean()

        optimizer.update(model, nnx.grad(loss)(model))

    targets = jax.nn.one_hot(y, 10)
    for _ in range(STEPS):
        update(model, optimizer, x, targets)
    return model


def main():
    (x, y), (x_test, y_test) = digits.load()
    table = Table("activation", "held-out accuracy", "range", "mean under N(0, 1)")
    accuracies, functions = {}, []
    for name, activation in track(ACTIVATIONS.items(), "Training"):
        model = train(activation, x, y)
        accuracies[name] = float((model(x_test).argmax(1) == y_test).mean())
        if name == "prelu":  # Measure the function that it has become.
            activation = jaxact.get(name, alpha=round(activation.alpha[...].item(), 2))
        functions.append(activation)

    comparison = jaxact.describe(*functions)
    for (name, accuracy), card in zip(accuracies.items(), comparison, strict=True):
        low, high = card.range
        extent = f"{low:.3g} to {high:.3g}"
        table.add_row(name, f"{accuracy:.1%}", extent, f"{card.mean:z.4f}")
    rich.print(table)
    print(comparison)
    return accuracies


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--portable", action="store_true")
    with (
        jaxact.portable() if parser.parse_args().portable else contextlib.nullcontext()
    ):
        main()
