"""Zero-centered tanh converges faster than sigmoid, and batch norm re-centers relu.

tanh is also four times as steep, so a sigmoid that is only centered, and a tanh that is
only moved off center, tell the two causes apart. Each gets its best learning rate.

    python examples/zero_centering.py
"""

import digits
import jax
import jax.numpy as jnp
import mlp
import numpy as np

import jaxact

STEPS, GOAL = 80, 0.2
RATES = (0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0)
ACTIVATIONS = {
    "sigmoid": jaxact.sigmoid,
    "sigmoid - 0.5": lambda z: jaxact.sigmoid(z) - 0.5,
    "tanh + 1": lambda z: jaxact.tanh(z) + 1,
    "tanh": jaxact.tanh,
}


def race(activation, x, y):
    """Return the fewest steps to the goal, and the learning rate that takes them."""
    start = mlp.initialize([64, 32, 32, 10])

    @jax.jit
    def reached(rate):
        _, losses = mlp.train(start, activation, x, y, steps=STEPS, learning_rate=rate)
        return jnp.append(losses < GOAL, True).argmax()

    return min((int(reached(rate)), rate) for rate in RATES)


def batch_norm(z):
    return jax.nn.standardize(z, axis=0)


def main():
    (x, y), _ = digits.load()
    x, y = x[:256], y[:256]
    print(f"Steps of gradient descent to a training loss of {GOAL}:")
    steps = {}
    for name, activation in ACTIVATIONS.items():
        steps[name], rate = race(activation, x, y)
        print(f"{name:>16}: {steps[name]:3} at learning rate {rate:g}")

    z = mlp.forward(mlp.initialize([64, 256]), None, x)
    outputs = {
        "relu": jaxact.relu(z),
        "batch norm, relu": jaxact.relu(batch_norm(z)),
        "relu, batch norm": batch_norm(jaxact.relu(z)),
    }
    means = {name: float(np.abs(h.mean(axis=0)).mean()) for name, h in outputs.items()}
    print("How far a unit's mean output is from 0:")
    for name, mean in means.items():
        print(f"{name:>16}: {mean:.3f}")
    return steps, means


if __name__ == "__main__":
    main()
