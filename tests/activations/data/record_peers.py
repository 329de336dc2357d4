"""Record every activation of torch, Keras and transformers in peers.json.

Install those three, then run `python tests/activations/data/record_peers.py`.
"""

import json
import os
from pathlib import Path

os.environ["KERAS_BACKEND"] = "torch"

import keras
import torch
import transformers
from torch import nn
from transformers.activations import ACT2FN

X = [-12.5, -4.25, -2.5, -0.75, -0.25, -0.01, 0.125, 0.625, 1.5, 3.5, 7.0, 25.0]
SHAPE = (3, 2, 2)


def torch_functions():
    """Each function, with the arguments that jaxact needs to be told."""
    softmaxes = ("Softmax", "Softmin", "LogSoftmax")
    for name in nn.modules.activation.__all__:
        if name == "Threshold":
            yield name, nn.Threshold(0.5, -2.0), {"threshold": 0.5, "value": -2.0}
        elif name != "MultiheadAttention":
            module = getattr(nn, name)(*[-1] * (name in softmaxes)).eval()
            yield name, module, {"alpha": 0.25} if name == "PReLU" else {}


def keras_functions():
    for name in sorted(n for n in dir(keras.activations) if n[0] != "_"):
        if name == "threshold":
            params = {"threshold": 0.5, "value": -2.0}
            yield name, lambda x: keras.activations.threshold(x, 0.5, -2.0), params
        elif name not in ("get", "serialize", "deserialize"):
            yield name, keras.activations.get(name), {}


def transformers_functions():
    for name in ACT2FN:
        module, params = ACT2FN[name], {}
        if name == "prelu":
            params = {"alpha": module.weight.item()}
        elif name == "xielu":
            positive = nn.functional.softplus
            params = {
                "alpha_p": positive(module.float().alpha_p).item(),
                "alpha_n": (module.beta + positive(module.alpha_n)).item(),
            }
        yield name, module, params


def main():
    x = torch.tensor(X).reshape(SHAPE)
    packages = {
        torch: torch_functions,
        keras: keras_functions,
        transformers: transformers_functions,
    }
    header = {
        "versions": {p.__name__: p.__version__ for p in packages},
        "x": x.tolist(),
    }
    lines = [json.dumps(header)]
    for package, functions in packages.items():
        for name, function, params in functions():
            y = [float(f"{v:.9g}") for v in function(x).flatten().tolist()]
            case = {"source": package.__name__, "name": name, "params": params, "y": y}
            lines.append(json.dumps(case))
    Path(__file__).with_name("peers.json").write_text("[" + ",\n".join(lines) + "]\n")


main()
