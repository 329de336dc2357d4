"""The small classifier that the examples of the classic claims share."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np

import jaxact


def initialize(sizes, gain=1.0, seed=0):
    """Return (weights, bias) for each layer, with weight variance gain² / fan_in."""
    rng = np.random.default_rng(seed)
    return [
        (rng.normal(0, gain / m**0.5, (m, n)).astype("f4"), np.zeros((1, n), "f4"))
        for m, n in itertools.pairwise(sizes)
    ]


def forward(layers, activation, x):
    """Return the logits. The last layer has no activation."""
    for weights, bias in layers[:-1]:
        x = activation(x @ weights + bias)
    weights, bias = layers[-1]
    return x @ weights + bias


def loss(layers, activation, x, y):
    """Return the mean cross-entropy."""
    log_p = jaxact.log_softmax(forward(layers, activation, x))
    return -jnp.take_along_axis(log_p, y[:, None], axis=1).mean()


def accuracy(layers, activation, x, y):
    return float((forward(layers, activation, x).argmax(axis=1) == y).mean())


def train(layers, activation, x, y, *, steps, learning_rate):
    """Run full-batch gradient descent. Return the layers and the loss at each step."""

    def step(layers, _):
        value, grads = jax.value_and_grad(loss)(layers, activation, x, y)
        return jax.tree.map(lambda p, g: p - learning_rate * g, layers, grads), value

    return jax.lax.scan(step, layers, length=steps)
