"""Record in sources.json the layers and configuration names of five frameworks.

Install torch, Keras, transformers, timm and diffusers, then run
`python tests/activations/data/record_sources.py`.

A gated layer is recorded with projections that pass the two halves of the input on as
they are. Its `gate` is the half that the manual says the activation applies to.
"""

import inspect
import json
import os
from pathlib import Path

os.environ["KERAS_BACKEND"] = "torch"

import diffusers
import keras
import timm
import torch
import transformers
from diffusers.models import activations, attention, embeddings
from timm.layers import create_act
from torch import nn
from transformers.activations import ACT2FN, XIELUActivation
from transformers.models.modernbert.modeling_modernbert import ModernBertMLP
from transformers.models.phi3.modeling_phi3 import Phi3MLP
from transformers.models.t5.modeling_t5 import T5LayerFF

X = [[-12.5, -2.5, 1.5, -0.75], [-0.25, 0.625, -3.0, 7.0], [2.25, 25.0, 0.125, -4.25]]
FIRST, SECOND = {"gate": "first"}, {"gate": "second"}


class Half(nn.Module):
    def __init__(self, index):
        super().__init__()
        self.index = index

    def forward(self, x):
        return x.chunk(2, -1)[self.index]


def bare(module, **replacements):
    """The module with these parts replaced, and without its other projections."""
    for name, child in module.named_children():
        default = nn.Identity() if isinstance(child, nn.Linear) else child
        setattr(module, name, replacements.get(name, default))
    return module.eval()


def torch_layers():
    """Each module with all its defaults, and the function of the same name."""
    functions = {n.replace("_", ""): n for n in dir(nn.functional) if n[-1] != "_"}
    for name in nn.modules.activation.__all__:
        if name == "PReLU":
            yield name, nn.PReLU(), {"params": {"alpha": 0.25}}
        elif name not in ("MultiheadAttention", "Softmax2d", "Threshold"):
            function = functions[name.lower()]
            yield name, getattr(nn, name)().eval(), {}
            yield function, getattr(nn.functional, function), {}


def keras_layers():
    """Each layer by its class's name, and by the name that an instance gets."""
    for name, kind in inspect.getmembers(keras.layers, inspect.isclass):
        if ".layers.activations." in kind.__module__ and name != "Activation":
            layer = kind(dtype="float64")
            notes = {"params": {"alpha": 0.0}} if name == "PReLU" else {}
            yield name, layer, notes
            yield layer.name, layer, notes


def transformers_layers():
    for name in sorted(set(ACT2FN) - {"prelu", "xielu"}):
        config = transformers.T5Config(feed_forward_proj=f"gated-{name}")
        layer = T5LayerFF(config).DenseReluDense
        layer.wo = nn.Linear(2, 2, bias=False)  # It must have weights.
        nn.init.eye_(layer.wo.weight)
        layer = bare(layer, wi_0=Half(0), wi_1=Half(1), wo=layer.wo)
        yield f"gated-{name}", layer, FIRST
    config = transformers.Phi3Config(intermediate_size=2)
    yield "swiglu", bare(Phi3MLP(config)), FIRST | {"layer": "Phi3MLP"}
    layer = bare(ModernBertMLP(transformers.ModernBertConfig()))
    yield "gated-gelu_python", layer, FIRST | {"layer": "ModernBertMLP"}


def timm_layers():
    for name in create_act._ACT_FN_DEFAULT:
        yield name, timm.layers.get_act_fn(name), {"layer": "function"}
    for name in create_act._ACT_LAYER_DEFAULT:
        notes = {"params": {"alpha": 0.25}} if name == "prelu" else {}
        yield name, timm.layers.create_act_layer(name), notes
    yield "SwiGLU", bare(timm.layers.SwiGLU(4), fc1_g=Half(0), fc1_x=Half(1)), FIRST
    yield "swiglu", bare(timm.layers.SwiGLUPacked(4)), FIRST | {"layer": "SwiGLUPacked"}
    layer = bare(timm.layers.GluMlp(4, act_layer=nn.SiLU))
    yield "swiglu", layer, SECOND | {"layer": "GluMlp"}


def diffusers_layers():
    for name in activations.ACT2CLS:
        yield name, activations.get_activation(name), {}
    for name in (
        *("gelu", "gelu-approximate", "geglu", "geglu-approximate"),
        *("swiglu", "linear-silu"),
    ):
        layer = bare(attention.FeedForward(4, activation_fn=name).net[0])
        gate = SECOND if name in ("geglu", "swiglu") else {}
        yield name, layer, gate | {"layer": "FeedForward"}
    for name in "gelu_tanh", "silu_fp32":
        yield name, bare(embeddings.PixArtAlphaTextProjection(4, 4, act_fn=name)), {}
    yield "FP32SiLU", activations.FP32SiLU(), {}
    for name in "GELU", "ApproximateGELU", "GEGLU", "SwiGLU":
        gate = SECOND if name.endswith("GLU") else {}
        yield name, bare(getattr(activations, name)(4, 4)), gate


def numbers(tensor):
    return [float(f"{v:.9g}") for v in tensor.flatten().tolist()]


def implicit_axis(rank):
    """The axis that torch's softmax takes when it is given none."""
    y = nn.Softmax()(torch.ones(tuple(range(2, 2 + rank))))
    return round(1 / y.max().item()) - 2


def main():
    # In float32, torch's exact gelu has only three right digits at -3.
    torch.set_default_dtype(torch.float64)
    x = torch.tensor(X)
    packages = {
        torch: torch_layers,
        keras: keras_layers,
        transformers: transformers_layers,
        timm: timm_layers,
        diffusers: diffusers_layers,
    }
    xielu = XIELUActivation(alpha_p_init=1.5, alpha_n_init=0.625).double()
    header = {
        "versions": {p.__name__: p.__version__ for p in packages},
        "x": X,
        "implicit_axis": {rank: implicit_axis(rank) for rank in range(1, 6)},
        "xielu": {
            "state": {key: v.tolist() for key, v in xielu.state_dict().items()},
            "y": numbers(xielu(x)),
        },
    }
    lines = [json.dumps(header)]
    for package, layers in packages.items():
        for name, layer, notes in layers():
            case = {"source": package.__name__, "name": name, **notes}
            lines.append(json.dumps(case | {"y": numbers(layer(x))}))
    path = Path(__file__).with_name("sources.json")
    path.write_text("[" + ",\n".join(lines) + "]\n")


main()
