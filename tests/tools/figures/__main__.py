"""Draw the README's pictures: python -m tests.tools.figures [directory]."""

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


def main(directory=Path(__file__).parents[3] / "docs" / "images"):
    both = {"jax.nn.gelu": jax.nn.gelu, "jaxact.gelu": "gelu"}
    figures = {
        "gallery": plot.curves(*GALLERY),
        "errors": plot.errors(**both, dtype="bfloat16", span=(-8, 8)),
    }
    for name, figure in figures.items():
        path = Path(directory) / f"{name}.png"
        figure.savefig(path, dpi=100)
        Image.open(path).convert("RGB").quantize(64, Image.Quantize.MAXCOVERAGE).save(
            path, optimize=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
