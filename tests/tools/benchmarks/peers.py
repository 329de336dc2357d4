"""What each activation is compared with."""

import jax
import optax

import jaxact
from jaxact._core.precision import working_dtype
from tests.support.catalogue import DROP_INS, jax_nn


def jax_peer(record):
    """The function of `jax.nn` or Optax, else the formula in plain `jax.numpy`."""
    if record.name == "sparsemax":
        project = jax.vmap(optax.projections.projection_simplex)
        # Optax's derivative rule fails on a narrow type.
        return lambda x: project(x.astype(working_dtype(x.dtype))).astype(x.dtype)
    if record in DROP_INS:
        return jax_nn(record)
    return record.claims.textbook and jaxact.textbook(record.name, **record.keywords)


def torch_peer(record):
    """The torch module that computes the same, if there is one."""
    from torch import nn

    ours = jaxact.get(record.name, **record.keywords)
    modules = {jaxact.gelu: nn.GELU("tanh")}
    needs_arguments = ("MultiheadAttention", "PReLU", "Threshold")
    for name in set(nn.modules.activation.__all__).difference(needs_arguments):
        module = getattr(nn, name)()
        module.dim = -1
        axis = {"axis": -1} if name in ("Softmax", "Softmin", "LogSoftmax") else {}
        modules[jaxact.get(name, source="torch", **axis)] = module
    return modules.get(ours)
