"""Run DistilGPT2 in plain JAX, and diagnose it on real text.

    pip install '.[gpt2]'
    python examples/pretrained_gpt2.py ["Your own text."]

The first run downloads the model from Hugging Face, about 350 MB.
"""

import json
import pathlib
import sys

import jax
import jax.numpy as jnp
import numpy as np

import jaxact

MODEL = "distilbert/distilgpt2"
# The opening of Jane Austen's Pride and Prejudice (1813).
TEXT = (
    "It is a truth universally acknowledged, that a single man in possession of a good "
    "fortune, must be in want of a wife. However little known the feelings or views of "
    "such a man may be on his first entering a neighbourhood, this truth is so well "
    "fixed in the minds of the surrounding families, that he is considered as the "
    "rightful property of some one or other of their daughters."
)


def load():
    """The model's configuration, its weights by name, and its tokenizer."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    config = json.loads(pathlib.Path(hf_hub_download(MODEL, "config.json")).read_text())
    stored = load_file(hf_hub_download(MODEL, "model.safetensors"))
    weights = {
        k.removeprefix("transformer."): jnp.asarray(v) for k, v in stored.items()
    }
    return (
        config,
        weights,
        Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json")),
    )


def forward(config, weights, tokens):
    """The logits of the next token, at each position of one sequence."""
    activation = jaxact.get(config["activation_function"], source="transformers")
    length, heads = len(tokens), config["n_head"]
    if not 0 < length <= config["n_positions"]:
        raise ValueError(f"Pass 1 to {config['n_positions']} tokens, not {length}.")
    causal = np.tri(length, dtype=bool)

    def dense(name, x):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"][None]

    def norm(name, x):
        x = x - x.mean(-1, keepdims=True)
        x /= jnp.sqrt(x.var(-1, keepdims=True) + config["layer_norm_epsilon"])
        return x * weights[f"{name}.weight"][None] + weights[f"{name}.bias"][None]

    def attention(name, x):
        q, k, v = jnp.unstack(
            dense(f"{name}.c_attn", x).reshape(length, 3, heads, -1), axis=1
        )
        scores = jnp.einsum("qhd,khd->hqk", q, k) / q.shape[-1] ** 0.5
        mixed = jnp.einsum("hqk,khd->qhd", jaxact.softmax(scores, where=causal), v)
        return dense(f"{name}.c_proj", mixed.reshape(length, -1))

    x = weights["wte.weight"][tokens] + weights["wpe.weight"][:length]
    for block in (f"h.{n}" for n in range(config["n_layer"])):
        with jax.named_scope(block):
            x += attention(f"{block}.attn", norm(f"{block}.ln_1", x))
            hidden = activation(dense(f"{block}.mlp.c_fc", norm(f"{block}.ln_2", x)))
            x += dense(f"{block}.mlp.c_proj", hidden)
    return norm("ln_f", x) @ weights["wte.weight"].T


def main(text: str = TEXT) -> None:
    config, weights, tokenizer = load()
    tokens = np.array(tokenizer.encode(text).ids)

    @jax.jit
    def model(weights, tokens):
        with jax.default_matmul_precision("highest"):  # A GPU's default is coarser.
            return forward(config, weights, tokens)

    best = int(model(weights, tokens)[-1].argmax())
    print(
        f"After {len(tokens)} tokens, the likeliest is {tokenizer.decode([best])!r}.\n"
    )
    print(jaxact.diagnose(model, weights, tokens))


if __name__ == "__main__":
    main(*sys.argv[1:])
