"""From a name or a callable to a checked, compiled float64 function."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxact._core.naming import name_of
from jaxact._jaxpr import programs
from jaxact._jaxpr.fingerprint import fingerprint
from jaxact._probe.elementwise import mixes
from jaxact._probe.run import Floats, in_batches, orders, settings
from jaxact._probe.target import Activation, Target, lookup

_BATCH = 2048
# Uneven inputs: ten within each of ±1, ±4, ±12 and ±100.
_PROBES = np.sin(np.arange(1.0, 41.0)) * np.repeat([1.0, 4.0, 12.0, 100.0], 10)


class Untraceable(ValueError):
    """A callable does not map a traced vector of float64 to another."""


@dataclasses.dataclass(frozen=True)
class Curve:
    """An activation and its first derivatives, compiled for NumPy's float64.

    Curves are equal when their programs are, constants included. So a cache keyed
    on one serves every copy of a lambda, and does not go stale when a callable's
    attributes or closed-over values change.

    Attributes:
        name: What to call it in a message.
        epsilon: The precision of the narrowest float that it rounds to inside.
    """

    _identity: object
    name: str
    epsilon: float = dataclasses.field(compare=False)
    _jaxpr: programs.Jaxpr = dataclasses.field(compare=False)

    def __call__(self, x: Floats) -> Floats:
        """The value and derivatives at `x`, along a new first axis."""
        with settings(on_host=True):
            y: Floats = in_batches(self._compiled, _BATCH, np.asarray(x, np.float64))
        return y

    @functools.cached_property
    def _compiled(self) -> Callable[[Floats], Any]:
        return _compile(self._jaxpr)

    @functools.cached_property
    def size(self) -> Floats:
        """The typical magnitude of each derivative on [-1, 1]."""
        return np.asarray(np.nan_to_num(abs(self(_PROBES[:10])), posinf=0).mean(axis=1))


def curve(fn: Target, order: int = 0) -> Curve:
    """Compile `fn` with `order` derivatives, refusing one that is not elementwise."""
    return _named(fn, order) if isinstance(fn, str) else _build(fn, name_of(fn), order)


def resolve(fn: Target) -> Activation:
    """The callable that `fn` is or names, refusing one that is not elementwise."""
    return _detached(lookup(fn)) if _has_tables(curve(fn)._jaxpr) else lookup(fn)


def _has_tables(jaxpr: programs.Jaxpr) -> bool:
    return any(isinstance(constant, np.ndarray) for constant in jaxpr.consts)


def _detached(fn: Activation) -> Activation:
    """`fn`, whose traces hold copies of the NumPy arrays that it closes over.

    While a trace holds such an array, JAX keeps the type that it had there. So one with
    float64 on would break the next with float64 off, the user's own included.
    """

    def run(x: jax.Array) -> Any:
        jaxpr = programs.trace(fn, x)
        copies = [
            np.array(c, like.dtype) if isinstance(c, np.ndarray) else c
            for c, like in zip(
                jaxpr.consts, programs.operand_types(jaxpr), strict=False
            )
        ]
        return programs.evaluate(jaxpr, [*copies, x])[0]

    return run


@functools.lru_cache(maxsize=256)
def _named(name: str, order: int) -> Curve:
    return _build(lookup(name), name, order)


_checked: dict[Curve, Curve] = {}


def _build(fn: Activation, name: str, order: int) -> Curve:
    jaxpr = _trace(lookup(fn), name, order, _BATCH)
    if _has_tables(jaxpr):
        fn = _detached(fn)
        jaxpr = _trace(fn, name, order, _BATCH)
    identity = object() if programs.reads_outside_state(jaxpr) else fingerprint(jaxpr)
    epsilon = float(jnp.finfo(programs.narrowest_float(jaxpr)).eps)
    new = Curve(identity, name, epsilon, jaxpr)
    if (known := _checked.get(new)) is not None:
        return known
    if mixes(lambda x: new(x)[0], (_BATCH,)):
        raise ValueError(
            f"{name} is not elementwise: it combines entries. Pass a function whose "
            "every output depends on its own input only."
        )
    _require_uniform(fn, new)
    if len(_checked) >= 256:
        _checked.clear()
    _checked[new] = new
    return new


def _require_uniform(fn: Activation, compiled: Curve) -> None:
    """Refuse a function that depends on an entry's position or the array's length."""
    with settings(on_host=True):
        single = _compile(_trace(fn, compiled.name, 0, 1))
        alone = in_batches(single, 1, _PROBES)[0]
    # They fill a whole batch, so that every position is tried.
    x, alone = np.resize(_PROBES, _BATCH), np.resize(alone, _BATCH)
    together = compiled(x)[0]
    slack = min(compiled.epsilon**0.5, 0.02)
    same = np.isclose(together, alone, slack, slack * compiled.size[0], equal_nan=True)
    if not same.all():
        i = same.argmin()
        raise ValueError(
            f"{compiled.name} is not elementwise: at x = {x[i]:.6g} it gives "
            f"{alone[i]:.6g} alone and {together[i]:.6g} inside an array. Pass a "
            "function that treats every entry alike."
        )


def _compile(jaxpr: programs.Jaxpr) -> Callable[[Floats], Any]:
    run = jax.jit(lambda x: programs.evaluate(jaxpr, [*jaxpr.consts, x]))
    return run.lower(np.zeros(programs.operand_types(jaxpr)[-1].shape)).compile()


def _trace(fn: Activation, name: str, order: int, length: int) -> programs.Jaxpr:
    def checked(x: jax.Array) -> jax.Array:
        try:
            y: Any = fn(x)
        except (TypeError, ValueError, IndexError, AttributeError) as error:
            raise Untraceable(
                f"{name} is not elementwise, or not a JAX function of one array: on "
                f"a traced float64{list(x.shape)} it raised "
                f"{type(error).__name__} ({str(error).partition(chr(10))[0]}). Write "
                "it with jax.numpy, and bind any other arguments to scalars."
            ) from error
        if getattr(y, "shape", None) != x.shape or jnp.iscomplexobj(y):
            got = jax.typeof(y) if isinstance(y, jax.Array) else type(y).__name__
            raise Untraceable(
                f"{name} is not elementwise: it maps float64{list(x.shape)} to {got}. "
                "Pass a function that returns one real number for each input."
            )
        return jnp.asarray(y)

    with settings(on_host=True):
        jaxpr = programs.trace(orders(checked, *range(order + 1)), np.zeros(length))
    if any(isinstance(value, jax.core.Tracer) for value in jaxpr.consts):
        raise ValueError(
            f"{name} closes over a traced value, which has no number yet. Analyze "
            "it with concrete parameters, such as their initial values."
        )
    return jaxpr
