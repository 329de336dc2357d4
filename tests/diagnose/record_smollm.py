"""Record what hooks in torch see in transformers' models, for test_smollm.py.

Run `PYTHONPATH=examples python -m tests.diagnose.record_smollm`, with torch,
transformers and the `pretrained` extra installed.
"""

import json
import pathlib

import numpy as np
import pretrained_smollm

RECORDING = pathlib.Path(__file__).with_name("smollm_hooks.json")
FIELDS = "mean", "var", "min", "max"
# A model small enough for the default suite, with weights that a seed reproduces.
TINY = {
    "hidden_size": 8,
    "intermediate_size": 12,
    "num_attention_heads": 2,
    "num_hidden_layers": 2,
    "num_key_value_heads": 1,
    "rms_norm_eps": 1e-5,
    "rope_theta": 100.0,
    "vocab_size": 5,
}
TINY_TOKENS = np.int32([[3, 1, 4, 1], [2, 4, 0, 0]])


def tiny_weights():
    block = {"input_layernorm": (8,), "post_attention_layernorm": (8,)}
    block |= {f"self_attn.{p}_proj": (4 if p in "kv" else 8, 8) for p in "qkvo"}
    block |= {"mlp.gate_proj": (12, 8), "mlp.up_proj": (12, 8)}
    block |= {"mlp.down_proj": (8, 12)}
    shapes = {f"layers.{n}.{name}": s for n in range(2) for name, s in block.items()}
    shapes |= {"embed_tokens": (5, 8), "norm": (8,)}
    rng = np.random.RandomState(0)  # NumPy keeps this generator's stream fixed.
    return {
        f"model.{name}.weight": np.float32(rng.normal(0, 0.7, shape))
        for name, shape in shapes.items()
    }


def main():
    import torch
    import transformers

    def hooked(model, tokens, real):
        """The figures of what each block's last projection reads, without padding."""
        seen, real = [], torch.tensor(real).bool()
        for layer in model.model.layers:
            layer.mlp.down_proj.register_forward_pre_hook(
                lambda _, inputs: seen.append(inputs[0][real].double().numpy())
            )
        with torch.no_grad():
            model.eval()(torch.tensor(tokens).long(), real)
        return [[float(f"{getattr(y, f)():.6g}") for f in FIELDS] for y in seen]

    tiny = transformers.LlamaForCausalLM(transformers.LlamaConfig(**TINY))
    weights = {name: torch.tensor(value) for name, value in tiny_weights().items()}
    assert tiny.load_state_dict(weights, False).missing_keys == ["lm_head.weight"]
    real = transformers.AutoModelForCausalLM.from_pretrained(
        pretrained_smollm.MODEL, dtype=torch.float32
    )
    recording = {
        "transformers": transformers.__version__,
        "tiny": hooked(tiny, TINY_TOKENS, TINY_TOKENS > 0),
        "real": hooked(real, *pretrained_smollm.load([*pretrained_smollm.TEXTS])[2:]),
    }
    lines = (f" {json.dumps(k)}: {json.dumps(v)}" for k, v in recording.items())
    RECORDING.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
