"""Gradients vanish with depth under sigmoid, and not under relu with He's weights.

Under relu with LeCun's weights they vanish too, only more slowly: the claim is about
the initialization as much as the activation.

    python examples/vanishing_gradients.py
"""

import digits
import jax
import jax.numpy as jnp
import mlp

import jaxact
from jaxact import meanfield

DEPTH, WIDTH = 20, 128
MODELS = {
    "sigmoid, gain 1": (jaxact.sigmoid, 1.0),
    "sigmoid, its own gain": (jaxact.sigmoid, meanfield.gain("sigmoid")),
    "relu, gain 1": (jaxact.relu, 1.0),
    "relu, its own gain": (jaxact.relu, meanfield.gain("relu")),
}


def surviving_share(activation, gain, x, y):
    """The gradient at the first hidden layer, as a share of that at the last."""
    layers = mlp.initialize([64, *[WIDTH] * DEPTH, 10], gain)

    def loss(nudges):
        each = iter(nudges)
        return mlp.loss(layers, lambda z: activation(z) + next(each), x, y)

    grads = jax.grad(loss)([jnp.zeros((len(x), WIDTH))] * DEPTH)
    return float(jnp.linalg.norm(grads[0]) / jnp.linalg.norm(grads[-1]))


def main():
    (x, y), _ = digits.load()
    print(f"The share of the gradient that passes {DEPTH - 1} layers, before training:")
    results = {}
    for name, (activation, gain) in MODELS.items():
        theory = meanfield.propagate(activation, DEPTH, weight_var=gain**2)
        results[name] = r = {
            "measured": surviving_share(activation, gain, x[:256], y[:256]),
            "predicted": float(theory.gradient_gain[1:].prod() ** 0.5),
        }
        print(f"{name:>22}: {r['measured']:.1e}, predicted {r['predicted']:.1e}")
    return results


if __name__ == "__main__":
    main()
