"""Compile for an NVIDIA H100 without one, and evaluate the optimized HLO in NumPy.

This shows what XLA's GPU compiler does to a program: what it deletes, merges and fuses.
NumPy rounds each operation correctly and fuses no multiplication into an addition. The
GPU's own division and `exp` are a little less exact, and are not modelled.
"""

import functools
import re
from pathlib import Path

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


def compile(fn, *args):
    def describe(x):
        return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=_sharding())

    return jax.jit(fn).lower(*jax.tree.map(describe, args)).compile()


def compile_both(fn, *args):
    """`fn(lib, *args)`, compiled with jaxact and with jax.nn."""
    with jaxact.portable():
        return [compile(functools.partial(fn, lib), *args) for lib in (jaxact, jax.nn)]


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


def kernels(compiled):
    """How many kernels the program launches."""
    launches = "fusion", "custom-call"
    return sum(op in launches for _, _, op, _, _ in _parse(compiled)["entry"])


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
