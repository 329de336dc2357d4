"""What other frameworks mean by a name, where that is not what jaxact means."""

from typing import Any, Literal

Source = Literal["torch", "keras", "transformers"]
Meaning = tuple[str, dict[str, Any]]

_EXACT_GELU: Meaning = ("gelu", {"approximate": False})
_TANH_GELU: Meaning = ("gelu", {})

SOURCES: dict[str, dict[str, Meaning]] = {
    "torch": {
        "gelu": _EXACT_GELU,
        # torch.nn.functional.rrelu is not random unless told that it is training.
        "rrelu": ("leaky_relu", {"negative_slope": (1 / 8 + 1 / 3) / 2}),
        "softmax2d": ("softmax", {"axis": -3}),
    },
    "keras": {
        "gelu": _EXACT_GELU,
        "leaky_relu": ("leaky_relu", {"negative_slope": 0.2}),
        "linear": ("identity", {}),
    },
    "transformers": {
        "gelu": _EXACT_GELU,
        "gelu_python": _EXACT_GELU,
        "gelu_new": _TANH_GELU,
        "gelu_fast": _TANH_GELU,
        "gelu_accurate": _TANH_GELU,
        "gelu_pytorch_tanh": _TANH_GELU,
        "gelu_python_tanh": _TANH_GELU,
        "gelu_10": ("clipped_gelu", {}),
        "linear": ("identity", {}),
        "relu2": ("squared_relu", {}),
    },
}

# Parameters that a model of that framework learns, so that no default is right for it.
LEARNED: dict[tuple[str, str], tuple[tuple[str, ...], str]] = {
    ("transformers", "xielu"): (
        ("alpha_p", "alpha_n"),
        " A checkpoint stores raw values: alpha_p is softplus(raw), and alpha_n is "
        "beta + softplus(raw).",
    )
}
