"""What JAX is tracing at the moment."""

import contextlib
import inspect
import os
import sys
from collections.abc import Iterator

import jax

_PALLAS = os.path.join(os.path.dirname(jax.__file__), "_src", "pallas", "")


def unmeshed() -> contextlib.AbstractContextManager[object]:
    return jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ()))


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """Run operations at once, whatever is being traced and on whatever mesh."""
    with jax.core.eval_context(), unmeshed():
        yield


def checkpoints_survive_jvp() -> bool:
    """With JAX_REMAT3, a checkpoint's forward derivative is no checkpoint any more."""
    return not jax.config.values.get("jax_remat3")  # JAX 0.10.0 has no such flag.


def in_pallas_kernel() -> bool:
    """Whether a Pallas kernel is being traced, which is so if Pallas has called us.

    JAX keeps no record of it that holds for every way to write a kernel.
    """
    if "jax.experimental.pallas" not in sys.modules:
        return False
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_filename.startswith(_PALLAS):
            return True
        frame = frame.f_back
    return False
