"""A step function gives no gradient, and trains with a surrogate.

python examples/step_surrogate.py
"""

import digits
import jax
import jax.numpy as jnp
import mlp

import jaxact


def main():
    train, test = digits.load()
    start = mlp.initialize([64, 16, 16, 10])
    results = {}
    for name, surrogate in ("no surrogate", None), ("tanh surrogate", jaxact.tanh):
        step = jaxact.get("step", surrogate=surrogate)
        grads = jax.jit(jax.grad(mlp.loss), static_argnums=1)(start, step, *train)
        layers, _ = mlp.train(start, step, *train, steps=300, learning_rate=0.3)
        results[name] = r = {
            "gradient": float(jnp.linalg.norm(grads[0][0])),
            "accuracy": mlp.accuracy(layers, step, *test),
        }
        print(
            f"{name:>14}: first layer's gradient {r['gradient']:.3f}, "
            f"test accuracy {r['accuracy']:.1%}"
        )
    print("With no surrogate only the last layer learns, from random features.")
    return results


if __name__ == "__main__":
    main()
