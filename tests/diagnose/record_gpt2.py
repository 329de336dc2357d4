"""Record logits from the transformers package, for test_gpt2.py.

Run `python -m tests.diagnose.record_gpt2`, with torch and transformers installed.
"""

import json
import pathlib

import numpy as np

RECORDING = pathlib.Path(__file__).with_name("gpt2_logits.json")
MODEL = "distilbert/distilgpt2"
TEXT = "It is a truth universally acknowledged, that a single man in possession of a"
VOCABULARY = [0, 13, 262, 922, 25000, 50256]  # the columns that are kept
# A model small enough for the default suite, with weights that a seed reproduces.
TINY = {
    "activation_function": "gelu_new",
    "layer_norm_epsilon": 1e-5,
    "n_embd": 8,
    "n_head": 2,
    "n_layer": 2,
    "n_positions": 6,
    "vocab_size": 5,
}
TINY_TOKENS = [3, 0, 4, 1]


def tiny_weights():
    width = TINY["n_embd"]
    shapes = {"ln_f": (width,)}
    for n in range(TINY["n_layer"]):
        shapes |= {
            f"h.{n}.ln_1": (width,),
            f"h.{n}.ln_2": (width,),
            f"h.{n}.attn.c_attn": (width, 3 * width),
            f"h.{n}.attn.c_proj": (width, width),
            f"h.{n}.mlp.c_fc": (width, 4 * width),
            f"h.{n}.mlp.c_proj": (4 * width, width),
        }
    shapes = (
        {f"{name}.weight": shape for name, shape in shapes.items()}
        | {f"{name}.bias": shape[-1:] for name, shape in shapes.items()}
        | {"wte.weight": (TINY["vocab_size"], width)}
        | {"wpe.weight": (TINY["n_positions"], width)}
    )
    rng = np.random.RandomState(0)  # NumPy keeps this generator's stream fixed.
    return {name: np.float32(rng.normal(0, 0.7, s)) for name, s in shapes.items()}


def main():
    import torch
    import transformers

    def logits(model, tokens):
        with torch.no_grad():
            return model.eval()(torch.tensor([tokens])).logits[0].double()

    config = transformers.GPT2Config(**TINY, bos_token_id=0, eos_token_id=0)
    tiny = transformers.GPT2LMHeadModel(config)
    tiny.transformer.load_state_dict(
        {name: torch.tensor(value) for name, value in tiny_weights().items()}
    )
    tokens = transformers.AutoTokenizer.from_pretrained(MODEL)(TEXT)["input_ids"]
    real = logits(transformers.AutoModelForCausalLM.from_pretrained(MODEL), tokens)
    recording = {
        "transformers": transformers.__version__,
        "tiny": logits(tiny, TINY_TOKENS).round(decimals=6).tolist(),
        "tokens": tokens,
        "likeliest": real.argmax(-1).tolist(),
        "logits": real[:, VOCABULARY].round(decimals=5).tolist(),
    }
    lines = (f" {json.dumps(k)}: {json.dumps(v)}" for k, v in recording.items())
    RECORDING.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
