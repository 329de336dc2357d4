"""Count the memory, traffic and kernels of programs compiled for an H100."""

import jax

from tests.backends import h100
from tests.support import models
from tests.tools.benchmarks import training
from tests.tools.benchmarks.timing import print_header, print_row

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
}


def whole_steps():
    columns = "MiB held", "MiB moved"
    print_header("step", *(f"{d}: {c}" for d in training.DTYPES for c in columns))
    for label, step in training.FOR_ACCELERATORS.items():
        cells = []
        for dtype in training.DTYPES:
            programs = [h100.compile_step(step, lib, dtype) for lib in training.LIBS]
            for count in models.temporary_bytes, h100.bytes_moved:
                sizes = [count(program) for program in programs]
                cells.append("" if None in sizes else training.mebibytes(sizes))
        print_row(label, *cells)


def single_functions():
    print_header("float32 program", "kernels", "MiB held")
    for label, (fn, shapes) in CASES.items():
        arrays = (jax.ShapeDtypeStruct(shape, "float32") for shape in shapes)
        pair = h100.compile_both(fn, *arrays)
        kernels = " / ".join(str(h100.kernels(program)) for program in pair)
        print_row(label, kernels, training.mebibytes(map(models.temporary_bytes, pair)))


if __name__ == "__main__":
    whole_steps()
    single_functions()
