"""Train a digit classifier in plain JAX: no framework, and a learned PReLU slope."""

import digits
import jax
import jax.numpy as jnp

import jaxact

WIDTH, STEPS, RATE = 64, 300, 0.3


def initialize(key):
    first, second = jax.random.split(key)
    he_normal = jax.nn.initializers.he_normal()
    return {
        "hidden": he_normal(first, (64, WIDTH)),
        "alpha": jnp.full(WIDTH, 0.25),
        "output": he_normal(second, (WIDTH, 10)),
    }


def log_probabilities(params, x):
    hidden = jaxact.prelu(x @ params["hidden"], params["alpha"])
    return jaxact.log_softmax(hidden @ params["output"])


def loss(params, x, y):
    return -log_probabilities(params, x)[jnp.arange(len(y)), y].mean()


@jax.jit
def update(params, x, y):
    value, gradients = jax.value_and_grad(loss)(params, x, y)
    return jax.tree.map(lambda p, g: p - RATE * g, params, gradients), value


def main():
    train, (x_test, y_test) = digits.load()
    params = initialize(jax.random.key(0))
    for step in range(STEPS):
        params, value = update(params, *train)
        if step % 50 == 0:
            print(f"step {step:3}: loss {value:.4f}")
    accuracy = float((log_probabilities(params, x_test).argmax(1) == y_test).mean())
    print(f"held-out accuracy {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
