"""What other frameworks mean by a name, where that is not what jaxact means."""

from typing import Any, Literal

import jax.numpy as jnp
from jax import Array

from jaxact._core.configured import Configured

Source = Literal["torch", "keras", "transformers", "timm", "diffusers"]
Meaning = tuple[str, dict[str, Any]]

_EXACT_GELU: Meaning = ("gelu", {"approximate": False})
_TANH_GELU: Meaning = ("gelu", {})
_EXACT_GEGLU: Meaning = ("geglu", {"approximate": False})
_TANH_GEGLU: Meaning = ("geglu", {})
_TANH_NAMES = (
    *("gelu_new", "gelu_fast", "gelu_accurate"),
    *("gelu_pytorch_tanh", "gelu_python_tanh"),
)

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
        **dict.fromkeys(_TANH_NAMES, _TANH_GELU),
        "gelu_10": ("clipped_gelu", {}),
        "linear": ("identity", {}),
        "relu2": ("squared_relu", {}),
        # T5's `feed_forward_proj`. It reads "gated-gelu" as "gated-gelu_new".
        "gated-gelu": _TANH_GEGLU,
        "gated-gelu_python": _EXACT_GEGLU,
        **{f"gated-{name}": _TANH_GEGLU for name in _TANH_NAMES},
        "gated-relu": ("reglu", {}),
        "gated-silu": ("swiglu", {}),
        "gated-swish": ("swiglu", {}),
    },
    "timm": {"gelu": _EXACT_GELU, "gelu_tanh": _TANH_GELU},
    "diffusers": {
        "gelu": _EXACT_GELU,
        "gelu-approximate": _TANH_GELU,
        "gelu_tanh": _TANH_GELU,
        "geglu": _EXACT_GEGLU,
        # Despite its name, this one has no gate. It builds an ApproximateGELU.
        "geglu-approximate": ("quick_gelu", {}),
        "ApproximateGELU": ("quick_gelu", {}),
        "linear-silu": ("silu", {}),
        "silu_fp32": ("silu", {}),
        "FP32SiLU": ("silu", {}),
    },
}

# Layers whose defaults are not those of the function that is spelled almost the same.
# The keys are in lower case: the class's name, and the name that its instances get.
LAYER_DEFAULTS: dict[tuple[str | None, str], dict[str, Any]] = {
    ("keras", name): {"negative_slope": 0.3} for name in ("leakyrelu", "leaky_re_lu")
}

# Parameters that a model of that framework learns, so that no default is right for it.
LEARNED: dict[tuple[str, str], tuple[tuple[str, ...], str]] = {
    ("transformers", "xielu"): (
        ("alpha_p", "alpha_n"),
        " A checkpoint stores raw values: alpha_p is softplus(raw), and alpha_n is "
        "beta + softplus(raw).",
    ),
    ("diffusers", "snake"): (
        ("alpha", "beta"),
        " A checkpoint stores their logarithms, one for each channel on axis 1.",
    ),
}

# Names that no one function of jaxact computes, each with an expression that does. The
# nearest name would be another function.
COMPOSED: dict[tuple[str, str], str] = {
    ("timm", "hard_mish"): "x * jaxact.sparse_sigmoid(x + 1)",
    **{
        ("transformers", f"gated-{name}"): (
            f"jaxact.get({name!r}, source='transformers')(gate) * up"
        )
        for name in (
            *("gelu_10", "hardswish", "laplace", "leaky_relu", "linear", "mish"),
            *("prelu", "quick_gelu", "relu2", "relu6", "sigmoid", "sqrtsoftplus"),
            *("tanh", "xielu"),
        )
    },
}


class TorchSoftmax(Configured):
    """A softmax of torch's that was given no axis.

    torch then takes the last of one or two axes, as jaxact does. But it takes the first
    of three and the second of more, so such an input is refused.
    """

    source = "torch"

    @staticmethod
    def serves(name: str, source: Source | None, params: dict[str, Any]) -> bool:
        is_softmax = name in ("softmax", "softmin", "log_softmax")
        return is_softmax and source == "torch" and "axis" not in params

    def __call__(self, x: Any, *args: Any, **kwargs: Any) -> Array:
        y = super().__call__(x, *args, **kwargs)
        if (rank := jnp.ndim(y)) > 2 and not args and "axis" not in kwargs:
            raise ValueError(
                f"{self.__name__}: with no `dim`, torch takes axis {int(rank > 3)} of "
                f"an input with {rank} axes, and jaxact takes the last. Say which you "
                f"mean: get({self.__name__!r}, source='torch', axis=...)."
            )
        return y


class TorchPReLU(Configured):
    """A PReLU with a vector of slopes, which torch lines up with axis 1."""

    source = "torch"

    @staticmethod
    def serves(name: str, source: Source | None, params: dict[str, Any]) -> bool:
        is_torch = source not in (None, "keras")  # The others are built on torch.
        return name == "prelu" and is_torch and jnp.ndim(params["alpha"]) == 1

    def __call__(self, x: Any, **kwargs: Any) -> Array:
        params = self.keywords | kwargs
        # `prelu` itself refuses what is no array.
        shape, slopes = ([*getattr(v, "shape", ())] for v in (x, params["alpha"]))
        if len(shape) > 2 and len(slopes) == 1:
            if slopes[0] not in (1, shape[1]):
                raise ValueError(
                    f"prelu: `alpha` has {slopes[0]} slopes, but an input of shape "
                    f"{x.shape} has {shape[1]} channels on axis 1, where torch has "
                    "them. If they are on the last axis, call `get` without `source`."
                )
            params["alpha"] = params["alpha"].reshape(-1, *[1] * (len(shape) - 2))
        return self.func(x, **params)


TORCH_LAYOUTS = TorchSoftmax, TorchPReLU
