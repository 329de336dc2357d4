"""A float16 model that skips every step under loss scaling, and trains after `swap`.

Its gelu gets inputs up to about 256. The slope of `jax.nn.gelu` is NaN there in
float16, at any loss scale, because its cubic term overflows on the way.
"""

import jax
import jax.numpy as jnp
import optax
from digits import load

import jaxact

STEPS = 200


def model(params, x):
    """Somebody else's model, which stays unedited."""
    params = jax.tree.map(jnp.float16, params)
    hidden = jax.nn.gelu(jnp.float16(x) @ params["w1"])
    return jnp.float32(hidden @ params["w2"]) / 64


def initial(x):
    first, second = jax.random.split(jax.random.key(0))
    w1 = jax.random.normal(first, (x.shape[1], 64))
    w2 = jax.random.normal(second, (64, 10)) / 8
    return {"w1": w1 * 256 / (x @ w1).max(), "w2": w2}


def train(model, params, x, labels):
    """The trained parameters, and how many steps were skipped."""
    optimizer = optax.adam(0.03)

    def scaled_loss(params, scale):
        losses = optax.softmax_cross_entropy_with_integer_labels(
            model(params, x), labels
        )
        return scale * losses.mean()

    def step(carry, _):
        params, state, scale = carry
        grads = jax.tree.map(lambda g: g / scale, jax.grad(scaled_loss)(params, scale))
        is_finite = jnp.isfinite(optax.tree.norm(grads))
        updates, new_state = optimizer.update(grads, state)
        stepped = optax.apply_updates(params, updates), new_state, scale
        skipped = params, state, jnp.maximum(scale / 2, 1)
        return optax.tree.where(is_finite, stepped, skipped), ~is_finite

    start = params, optimizer.init(params), jnp.float32(2**12)
    (params, _, _), skipped = jax.lax.scan(step, start, length=STEPS)
    return params, int(skipped.sum())


def main():
    (x, labels), (test_x, test_labels) = load()
    params = initial(x)
    print(jaxact.diagnose(model, params, x).findings[0], end="\n\n")
    mended = jaxact.swap(model)
    print(mended.changes(params, x), end="\n\n")
    results = {}
    for name, f in {"as it is": model, "after swap": mended}.items():
        trained, skipped = train(f, params, x, labels)
        right = float((f(trained, test_x).argmax(-1) == test_labels).mean())
        print(f"{name:10}  {skipped:3} of {STEPS} steps skipped, {right:.0%} right")
        results[name] = skipped, right
    return results


if __name__ == "__main__":
    main()
