"""Record what models of transformers compute, with gradients, in models.json.

Install torch and transformers, then run this file.
"""

import json
from pathlib import Path
from types import SimpleNamespace

import torch
import transformers
from torch.nn import functional
from transformers.models.dac.modeling_dac import Snake1d
from transformers.models.deepseek_v4.modeling_deepseek_v4 import DeepseekV4Experts
from transformers.models.deformable_detr.modeling_deformable_detr import inverse_sigmoid
from transformers.models.gpt_oss import modeling_gpt_oss as gpt_oss
from transformers.models.qwen2_5_omni.modeling_qwen2_5_omni import Qwen2_5OmniSnakeBeta

torch.set_default_dtype(torch.float64)
X = [-12.5, -4.25, -2.5, -0.75, -0.25, 0.125, 0.625, 1.5, 3.5, 7.0, 10.0, 25.0]
UP = [0.5, -7.0, 10.0, 3.0, -11.0, 8.0, -1.0, 7.0, -10.0, 0.25, -2.0, 30.0]
SIGNAL = torch.tensor(X).reshape(1, 3, 4).tolist()  # batch, channel, time
CHANNELS = [[0.25], [1.0], [2.75]]


def gpt_oss_unit(gate, up):
    config = transformers.GptOssConfig(
        hidden_size=2, intermediate_size=2, num_local_experts=1
    )
    interleaved = torch.stack([gate, up], -1).flatten()
    return gpt_oss.GptOssExperts(config)._apply_gate(interleaved)


def deepseek_unit(gate, up):
    with torch.device("meta"):
        experts = DeepseekV4Experts(transformers.DeepseekV4Config())
    return experts._apply_gate(torch.cat([gate, up]))


def gpt_oss_attention(x, sink):
    """With keys that are one-hot, the queries are the scores."""
    module = SimpleNamespace(num_key_value_groups=1, sinks=sink, training=False)
    keys = torch.eye(x.shape[-1]).expand(*x.shape[:2], -1, -1)
    return gpt_oss.eager_attention_forward(module, x, keys, keys, None, 1.0)[1]


def dac_snake(x, alpha):
    return torch.func.functional_call(Snake1d(3), {"alpha": alpha[None]}, x)


def qwen_snake(x, alpha, beta):
    stored = {"alpha": alpha.log().flatten(), "beta": beta.log().flatten()}
    return torch.func.functional_call(Qwen2_5OmniSnakeBeta(3), stored, x)


def torch_glu(gate, up):
    return functional.glu(torch.cat([up, gate]))


def torch_softplus_inverse(y):
    return torch.distributions.SoftplusTransform().inv(y)


GATED = {"gate": X, "up": UP}
SCORES = torch.tensor(X + UP).reshape(1, 3, 2, 4).div(2).tolist()
PROBABILITIES = [2**-16, 0.01, 0.25, 0.4999, 0.5, 0.625, 0.99, 1 - 2**-16]
# The peer, jaxact's name for it, the arrays to differentiate in, and other arguments.
CASES = [
    (gpt_oss_unit, "swiglu", GATED, {"beta": 1.702, "limit": 7, "offset": 1}),
    (deepseek_unit, "swiglu", GATED, {"limit": 10}),
    (torch_glu, "sigmoid_glu", GATED, {}),
    (gpt_oss_attention, "softmax", {"x": SCORES, "sink": [[c] for c in CHANNELS]}, {}),
    (dac_snake, "snake", {"x": SIGNAL, "alpha": CHANNELS}, {}),
    (qwen_snake, "snake", {"x": SIGNAL, "alpha": CHANNELS, "beta": CHANNELS[::-1]}, {}),
    (inverse_sigmoid, "logit", {"p": PROBABILITIES}, {}),
    (torch.logit, "logit", {"p": [1e-30, *PROBABILITIES]}, {}),
    (torch_softplus_inverse, "softplus_inverse", {"y": [1e-30, *map(abs, X), 1e3]}, {}),
]


def main():
    versions = {p.__name__: p.__version__ for p in (torch, transformers)}
    lines = [json.dumps({"versions": versions})]
    for peer, name, arrays, params in CASES:
        given = [torch.tensor(v, requires_grad=True) for v in arrays.values()]
        y = peer(*given)
        cotangent = torch.arange(y.numel()).reshape(y.shape) % 5 - 1.5
        gradients = torch.autograd.grad(y, given, cotangent)
        case = {"peer": peer.__name__, "name": name, "params": params, "arrays": arrays}
        case |= {"y": y.tolist(), "cotangent": cotangent.tolist()}
        case["gradients"] = {
            n: g.tolist() for n, g in zip(arrays, gradients, strict=True)
        }
        lines.append(json.dumps(case))
    Path(__file__).with_name("models.json").write_text("[" + ",\n".join(lines) + "]\n")


main()
