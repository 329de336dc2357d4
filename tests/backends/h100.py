"""Compile for an NVIDIA H100 without one, and evaluate the optimized HLO in NumPy.

This shows what XLA's GPU compiler does to a program: what it deletes, merges and fuses.
NumPy rounds each operation correctly and fuses no multiplication into an addition. The
GPU's own division and `exp` are a little less exact, and are not modelled.
"""

import contextlib
import functools
import math
import re
from pathlib import Path
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import topologies

import jaxact


@functools.cache
def _sharding():
    target = Path(__file__).with_name("h100.txtpb").read_text()
    topology = topologies.get_topology_desc(
        "h100", "cuda", target_config=target, topology="1x1x1"
    )
    return jax.NamedSharding(jax.sharding.Mesh(topology.devices, "gpu"), jax.P())


@contextlib.contextmanager
def as_default():
    """Trace as on a machine whose default backend is a GPU."""
    # The first sets this apart in jit's cache, which does not see the second.
    on_gpu = mock.patch.object(jax, "default_backend", return_value="gpu")
    with jaxact.portable(), on_gpu:
        yield


def compile(fn, *args):
    def describe(x):
        return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=_sharding())

    return jax.jit(fn).lower(*jax.tree.map(describe, args)).compile()


def compile_both(fn, *args):
    """`fn(lib, *args)`, compiled with jaxact and with jax.nn."""
    with as_default():
        return [compile(functools.partial(fn, lib), *args) for lib in (jaxact, jax.nn)]


def compile_step(step, lib, dtype):
    with as_default():
        return compile(step.on(lib), *step.shapes(dtype))


_INSTRUCTION = re.compile(r"(%\S+) = (\(.*?\)|\S+) ([\w-]+)\((.*?)\)(.*)")


def _parse(compiled):
    """The instructions of each computation by name, and those of the entry."""
    blocks = re.findall(
        r"^(ENTRY )?(%\S+) [^\n]*\{\n(.*?)^\}", compiled.as_text(), re.M | re.S
    )
    return {
        "entry" if entry else name: _INSTRUCTION.findall(body)
        for entry, name, body in blocks
    }


_LAUNCHES = "fusion", "custom-call"


def kernels(compiled):
    """How many kernels the program launches."""
    return sum(op in _LAUNCHES for _, _, op, _, _ in _parse(compiled)["entry"])


def _bytes(kind):
    """Of an array or a tuple of them. A library's workspace, of s8, does not count."""
    arrays = re.findall(r"\b(pred|bf16|[fsu](?:16|32|64))\[([\d,]*)\]", kind)
    return sum(
        (1 if name == "pred" else int(name[-2:]) // 8)
        * math.prod(map(int, re.findall(r"\d+", shape)))
        for name, shape in arrays
    )


def bytes_moved(compiled):
    """The size of each kernel's operands and results. None if the program has a loop.

    A kernel in a loop reads one slice of its operand, so its size would tell nothing.
    """
    entry = _parse(compiled)["entry"]
    if any(op == "while" for _, _, op, _, _ in entry):
        return None
    sizes = {result: _bytes(kind) for result, kind, _, _, _ in entry}
    return sum(
        sizes[name]
        for result, _, op, operands, _ in entry
        if op in _LAUNCHES
        for name in (result, *re.findall(r"%[^\s,]+", operands))
    )


_TYPES = {"pred": "bool", "bf16": jnp.bfloat16, "f16": "f2", "f32": "f4"}
_TYPES |= {"s32": "i4", "u16": "u2", "u32": "u4"}
_COMPARISONS = {"EQ": np.equal, "NE": np.not_equal, "LT": np.less, "GT": np.greater}
_COMPARISONS |= {"LE": np.less_equal, "GE": np.greater_equal}
_SAME_NAME = "abs add subtract multiply divide maximum minimum sqrt floor sign copy"
_OPERATIONS = {name: getattr(np, name) for name in _SAME_NAME.split()} | {
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "shift-left": np.left_shift,
    "shift-right-logical": lambda x, n: x.view(f"u{x.itemsize}") >> n.astype("u1"),
    "shift-right-arithmetic": np.right_shift,
    "negate": np.negative,
    "select": np.where,
    "clamp": lambda low, x, high: np.clip(x, low, high),
    "exponential": lambda x: np.exp(x.astype("f8")),
    "log": lambda x: np.log(x.astype("f8")),
    "sine": lambda x: np.sin(x.astype("f8")),
    "cosine": lambda x: np.cos(x.astype("f8")),
    "rsqrt": lambda x: x.astype("f8") ** -0.5,
    # Scalars stay scalars, and NumPy broadcasts them.
    **dict.fromkeys(["convert", "broadcast"], lambda x: x),
}


def _run(program, name, args):
    values = {}
    for result, kind, op, operands, attributes in program[name]:
        inputs = [values[n] for n in re.findall(r"%[^\s,]+", operands)]
        options = dict(re.findall(r"(\w+)=([^\s,]+)", attributes))
        if op == "parameter":
            y = args[int(operands)]
        elif op == "fusion":
            y = _run(program, options["calls"], inputs)
        elif op == "tuple":
            y = inputs
        elif op == "get-tuple-element":
            y = inputs[0][int(options["index"])]
        else:
            dtype = np.dtype(_TYPES[kind.partition("[")[0]])
            if op == "constant":
                y = float({"true": 1, "false": 0}.get(operands, operands))
            elif op == "compare":
                y = _COMPARISONS[options["direction"]](*inputs)
            elif op in ("bitcast", "bitcast-convert"):
                y = inputs[0].view(dtype)
            else:
                y = _OPERATIONS[op](*inputs)
            y = np.asarray(y).astype(dtype)
        values[result] = y
    return y


def evaluate(compiled, x):
    """The results of an elementwise program on the vector `x`."""
    with np.errstate(all="ignore"):
        results = _run(_parse(compiled), "entry", [x])
    return [np.broadcast_to(y, x.shape) for y in results]
