"""What JAX is tracing at the moment."""

import contextlib
import sys
from collections.abc import Iterator

import jax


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
    """Whether a Pallas kernel is being traced. Nothing else has a grid."""
    if (pallas := sys.modules.get("jax.experimental.pallas")) is None:
        return False
    try:
        pallas.num_programs(0)
    except (AssertionError, AttributeError):  # The second is for python -O.
        return False
    except (IndexError, ValueError):  # The grid has no axis.
        return True
    return True
