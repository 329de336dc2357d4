"""Layers with no activation collapse to one linear map, and fail at XOR.

python examples/linear_collapse.py
"""

import mlp
import numpy as np

import jaxact

X = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]], "f4")
Y = np.array([0, 1, 1, 0])


def collapse(layers):
    """Multiply the layers out into one weight matrix and one bias."""
    weights, bias = layers[0]
    for w, b in layers[1:]:
        weights, bias = weights @ w, bias @ w + b
    return weights, bias


def measure(activation):
    """Train on XOR. Return the loss, and the distance from the multiplied-out map."""
    start = mlp.initialize([2, 16, 16, 2])
    layers, losses = mlp.train(start, activation, X, Y, steps=500, learning_rate=0.1)
    inputs = np.random.default_rng(1).standard_normal((100, 2), "f4")
    deep = mlp.forward(layers, activation, inputs)
    single = mlp.forward([collapse(layers)], activation, inputs)
    return {"loss": float(losses[-1]), "distance": float(abs(deep - single).max())}


def main():
    results = {f.__name__: measure(f) for f in (jaxact.identity, jaxact.relu)}
    print(f"Three layers on XOR, where a coin toss has loss {np.log(2):.4f}:")
    for name, r in results.items():
        print(
            f"{name:>8}: loss {r['loss']:.4f}, "
            f"at most {r['distance']:.1e} from a single linear layer"
        )
    return results


if __name__ == "__main__":
    main()
