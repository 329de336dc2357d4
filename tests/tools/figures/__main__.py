"""Draw the README's pictures: python -m tests.tools.figures [directory]."""

import math
import sys
from pathlib import Path

import jax
from PIL import Image

from jaxact import plot

GALLERY = (
    *("step", "sigmoid", "tanh", "hard_tanh"),
    *("relu", "elu", "selu", "softplus"),
    *("gelu", "silu", "mish", "hard_silu"),
)


def true_gelu(x):
    """The tanh form, written so that float64 does not cancel in the left tail."""
    return x * jax.nn.sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))


def main(directory=Path(__file__).parents[3] / "docs" / "images"):
    both = {"jax.nn.gelu": jax.nn.gelu, "jaxact.gelu": "gelu"}
    figures = {
        "gallery": plot.curves(*GALLERY),
        "errors": plot.errors(
            **both, reference=true_gelu, dtype="bfloat16", span=(-8, 8)
        ),
    }
    for name, figure in figures.items():
        path = Path(directory) / f"{name}.png"
        figure.savefig(path, dpi=100)
        Image.open(path).convert("RGB").quantize(64, Image.Quantize.MAXCOVERAGE).save(
            path, optimize=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
