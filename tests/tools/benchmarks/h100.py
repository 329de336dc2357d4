"""Count the kernels and the temporary memory of programs compiled for an H100."""

import jax

import jaxact
from tests.backends import h100
from tests.support import models


def mlp(name, scanned):
    def step(lib):
        return models.mlp_step(getattr(lib, name), scanned, 4, 1024, 4096)

    shapes = [x.shape for x in jax.tree.leaves(step(jaxact)[1])]
    return lambda lib, b, w, x: step(lib)[0]({"b": b, "w": w}, x), shapes


CASES = {
    "dense layer and `relu`": (
        models.dense_relu,
        [(4096, 1024), (1024, 1024), (1024,)],
    ),
    "convolution and `relu`": (
        models.conv_relu,
        [(32, 56, 56, 64), (3, 3, 64, 64), (64,)],
    ),
    "`softmax` of 32 × 1000": (lambda lib, x: lib.softmax(x), [(32, 1000)]),
    "`softmax` of 1024 × 50,304": (lambda lib, x: lib.softmax(x), [(1024, 50_304)]),
    "`log_softmax` of 16,384 × 1024": (
        lambda lib, x: lib.log_softmax(x),
        [(16_384, 1024)],
    ),
    "head and loss, 8192 × 768 × 50,304": (
        models.head_step,
        [(8192, 768), (768, 50_304)],
    ),
    **{
        f"MLP step, `{name}`, {layout}": mlp(name, layout == "scanned")
        for name in ("gelu", "silu")
        for layout in ("unrolled", "scanned")
    },
}

if __name__ == "__main__":
    print("| float32 program | kernels | with `jax.nn` | MiB | with `jax.nn` |")
    print("|---" * 5 + "|")
    for label, (fn, shapes) in CASES.items():
        pair = h100.compile_both(
            fn, *(jax.ShapeDtypeStruct(s, "float32") for s in shapes)
        )
        sizes = [f"{models.temporary_bytes(c) / 2**20:,.0f}" for c in pair]
        print(
            "|", " | ".join([label, *(str(h100.kernels(c)) for c in pair), *sizes]), "|"
        )
