"""What each activation is compared with."""

import functools

import jax
import optax

import jaxact
from jaxact._core.precision import working_dtype


def jax_peer(record):
    """The function of `jax.nn` or Optax, else the formula in plain `jax.numpy`."""
    if record.name == "sparsemax":
        project = jax.vmap(optax.projections.projection_simplex)
        # Optax's derivative rule fails on a narrow type.
        return lambda x: project(x.astype(working_dtype(x.dtype))).astype(x.dtype)
    if hasattr(jax.nn, record.name):
        return functools.partial(getattr(jax.nn, record.name), **record.keywords)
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
        modules[jaxact.get(name, source="torch")] = module
    return modules.get(ours)
