"""Train a plain 50-layer MLP, with no normalization layer or skip connection.

All models start from the same LeCun-normal weights and differ only in activation.
Under plain gelu the signal dies on the way up, which `meanfield.propagate` predicts
before any training. SELU and DKS-shaped gelu both keep it alive, and learn.

    python examples/deep_network.py
"""

import argparse
import dataclasses
import sys
from collections.abc import Callable

import digits
import jax
import jax.numpy as jnp
import numpy as np
import optax
from matplotlib.figure import Figure
from rich.progress import track

import jaxact
from jaxact import meanfield

Activation = Callable[[jax.Array], jax.Array]
STEPS_PER_CALL = 25


@dataclasses.dataclass(frozen=True)
class Config:
    depth: int = 50
    width: int = 128
    steps: int = 1500
    batch: int = 64
    learning_rate: float = 1e-4


@dataclasses.dataclass(frozen=True)
class Model:
    name: str
    activation: Activation
    dropout: float = 0.0


@dataclasses.dataclass(frozen=True)
class Result:
    name: str
    predicted: np.ndarray  # Each layer's variance before training,
    measured: np.ndarray  # and the same on the training set.
    losses: np.ndarray
    accuracy: float


def models(depth: int) -> list[Model]:
    return [
        Model("gelu", jaxact.gelu),
        Model("selu, alpha dropout", jaxact.selu, dropout=0.01),
        Model("DKS-shaped gelu", meanfield.dks(jaxact.gelu, depth=depth)),
    ]


def initialize(key, config):
    """Return (weights, bias) for the first layer, the stacked others and the head."""
    first, hidden, head = jax.random.split(key, 3)
    draw, width = jax.nn.initializers.lecun_normal, config.width
    weights = (
        draw()(first, (64, width)),
        draw(batch_axis=0)(hidden, (config.depth - 1, width, width)),
        draw()(head, (width, 10)),
    )
    return [(w, jnp.zeros_like(w[..., :1, :])) for w in weights]


def forward(model, params, x, key=None):
    """Return the logits and each layer's variance. A key turns dropout on."""

    def layer(carry, dense):
        h, key = carry
        h = model.activation(h @ dense[0] + dense[1])
        if key is not None and model.dropout:
            key, mask_key = jax.random.split(key)
            h = jaxact.alpha_dropout(mask_key, h, model.dropout)
        return (h, key), h.var()

    first, hidden, (weights, bias) = params
    carry, first_var = layer((x, key), first)
    (h, _), hidden_vars = jax.lax.scan(layer, carry, hidden)
    return h @ weights + bias, jnp.append(first_var, hidden_vars)


def train(model: Model, config: Config) -> Result:
    (x_train, y_train), (x_test, y_test) = jax.device_put(digits.load())
    optimizer = optax.adam(config.learning_rate)
    predict = jax.jit(forward, static_argnums=0)

    def loss(params, key):
        batch_key, dropout_key = jax.random.split(key)
        rows = jax.random.randint(batch_key, (config.batch,), 0, len(x_train))
        logits, _ = forward(model, params, x_train[rows], dropout_key)
        targets = jax.nn.one_hot(y_train[rows], 10)
        return -(targets * jaxact.log_softmax(logits)).sum(axis=1).mean()

    def step(carry, key):
        params, state = carry
        value, grads = jax.value_and_grad(loss)(params, key)
        updates, state = optimizer.update(grads, state)
        return (optax.apply_updates(params, updates), state), value

    @jax.jit
    def several_steps(carry, key):
        return jax.lax.scan(step, carry, jax.random.split(key, STEPS_PER_CALL))

    params = jax.jit(initialize, static_argnums=1)(jax.random.key(0), config)
    _, measured = predict(model, params, x_train)
    carry, losses = (params, optimizer.init(params)), []
    keys = jax.random.split(jax.random.key(1), config.steps // STEPS_PER_CALL)
    for key in track(keys, model.name, transient=True, disable=not sys.stdout.isatty()):
        carry, values = several_steps(carry, key)
        losses.append(np.mean(np.asarray(values)))
    logits, _ = predict(model, carry[0], x_test)
    return Result(
        model.name,
        meanfield.propagate(model.activation, config.depth).var,
        np.asarray(measured),
        np.array(losses),
        float(np.mean(np.asarray(logits).argmax(axis=1) == np.asarray(y_test))),
    )


def plot(results: list[Result]) -> Figure:
    figure = Figure(figsize=(10, 4), layout="constrained")
    variance, loss = figure.subplots(1, 2)
    for result in results:
        layers = np.arange(1, len(result.measured) + 1)
        (line,) = variance.semilogy(layers, result.measured)
        variance.semilogy(layers, result.predicted, ":", color=line.get_color())
        steps = STEPS_PER_CALL * np.arange(1, len(result.losses) + 1)
        loss.semilogy(
            steps, result.losses, label=f"{result.name}: {result.accuracy:.0%}"
        )
    variance.set(
        title="Before training (dotted: predicted)", xlabel="layer", ylabel="variance"
    )
    loss.set(title="Training", xlabel="step", ylabel="cross-entropy")
    figure.legend(title="held-out accuracy", loc="outside lower center", ncols=4)
    return figure


def run(chosen: list[Model], config: Config, output: str) -> list[Result]:
    print(f"{'':24}{'last layer variance':>22}{'held-out':>11}")
    print(f"{'':24}{'predicted':>11}{'measured':>11}{'accuracy':>11}")
    results = []
    for model in chosen:
        results.append(result := train(model, config))
        print(
            f"{result.name:24}{result.predicted[-1]:11.3g}{result.measured[-1]:11.3g}"
            f"{result.accuracy:11.1%}"
        )
    plot(results).savefig(output)
    print(f"Plots: {output}")
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--output", default="deep_network.png", help="the plots' file")
    parser.add_argument(
        "--self-normalizing", action="store_true", help="add self_normalizing(gelu)"
    )
    args, config = parser.parse_args(), Config()
    chosen = models(config.depth)
    if args.self_normalizing:
        steadied = meanfield.self_normalizing(jaxact.gelu)
        chosen.append(Model("self-normalizing gelu", steadied))
    run(chosen, config, args.output)


if __name__ == "__main__":
    main()
