"""Diagnose SmolLM2-135M, written in plain JAX without jaxact, on a padded batch.

    pip install '.[pretrained]'
    python examples/pretrained_smollm.py ["A text of yours." "Another."]

The first run downloads the model from Hugging Face, about 270 MB.
"""

import functools
import json
import pathlib
import sys

import jax
import jax.numpy as jnp
import numpy as np

import jaxact

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# From the first chapter of Jane Austen's Pride and Prejudice (1813).
TEXTS = (
    "It is a truth universally acknowledged, that a single man in possession of a good "
    "fortune, must be in want of a wife.",
    "However little known the feelings or views of such a man may be on his first "
    "entering a neighbourhood, this truth is so well fixed in the minds of the "
    "surrounding families, that he is considered as the rightful property of some one "
    "or other of their daughters.",
    "Mr. Bennet replied that he had not.",
)


def load(texts):
    """The configuration, the weights, the tokens, and which of those are no padding."""
    from huggingface_hub import hf_hub_download
    from safetensors.flax import load_file
    from tokenizers import Tokenizer

    fetch = functools.partial(hf_hub_download, MODEL)
    config = json.loads(pathlib.Path(fetch("config.json")).read_text())
    stored = load_file(fetch("model.safetensors"))
    weights = {name: value.astype(jnp.float32) for name, value in stored.items()}
    tokenizer = Tokenizer.from_file(fetch("tokenizer.json"))
    tokenizer.enable_padding()
    rows = [(row.ids, row.attention_mask) for row in tokenizer.encode_batch(texts)]
    return config, weights, *np.array(rows, np.int32).swapaxes(0, 1)


def forward(config, weights, tokens):
    """The next token's logits. Padding comes last, so the causal mask hides it."""
    size = config["hidden_size"] // config["num_attention_heads"]
    rates = config["rope_theta"] ** -(np.arange(0, size, 2) / size)
    angles = np.arange(tokens.shape[1]).reshape(1, -1, 1, 1) * rates

    def dense(name, x):
        return x @ weights[f"model.{name}_proj.weight"].T

    def norm(name, x):
        x *= jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"])
        return x * weights[f"model.{name}.weight"]

    def rotate(x):
        (a, b), cos, sin = jnp.split(x, 2, -1), np.cos(angles), np.sin(angles)
        return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)

    table = jnp.asarray(weights["model.embed_tokens.weight"])
    x = table[tokens]
    for n in (f"layers.{n}" for n in range(config["num_hidden_layers"])):
        h, heads = norm(f"{n}.input_layernorm", x), (*tokens.shape, -1, size)
        q, k, v = (dense(f"{n}.self_attn.{p}", h).reshape(heads) for p in "qkv")
        h = jax.nn.dot_product_attention(rotate(q), rotate(k), v, is_causal=True)
        x += dense(f"{n}.self_attn.o", h.reshape(x.shape))
        h = norm(f"{n}.post_attention_layernorm", x)
        h = jax.nn.silu(dense(f"{n}.mlp.gate", h)) * dense(f"{n}.mlp.up", h)
        x += dense(f"{n}.mlp.down", h)
    return norm("norm", x) @ table.T


def main(*texts):
    config, weights, tokens, real = load(list(texts or TEXTS))
    with jax.default_matmul_precision("highest"):  # A GPU's default is coarser.
        report = jaxact.diagnose(forward, config, weights, tokens, example_mask=real)
    print(report)
    return report


if __name__ == "__main__":
    main(*sys.argv[1:])
