"""From a name or a callable to a checked, compiled float64 function."""

import contextlib
import dataclasses
import functools
import hashlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from jaxact._activations.lookup import get

Activation = Callable[[jax.Array], jax.Array]
Target = str | Activation
Floats = NDArray[np.float64]

_BATCH = 2048  # One input shape, so one compilation.
_PROBES = np.sin(np.arange(1.0, 41.0)) * np.repeat([1.0, 4.0, 12.0, 100.0], 10)
_NARROWING = re.compile(r"\dxf64>\) -> tensor<[\dx]+x(f32|f16|bf16)>")
# A host callback or a mutable array: state that the program's text does not show.
_OPAQUE = re.compile(r"callback|@main\(.*%arg1")
_EPSILON = {"f64": 2.0**-52, "f32": 2.0**-23, "f16": 2.0**-10, "bf16": 2.0**-7}


def resolve(fn: Target) -> Activation:
    """Return the callable that ``fn`` is or names, refusing one not elementwise."""
    curve(fn)
    return lookup(fn)


def label(fn: Target) -> str:
    """Return a short name for ``fn``, for messages."""
    if isinstance(fn, functools.partial):
        return label(fn.func)
    return fn if isinstance(fn, str) else getattr(fn, "__name__", type(fn).__name__)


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
    _lowered: jax.stages.Lowered = dataclasses.field(compare=False)

    def __call__(self, x: Floats) -> Floats:
        """Return the value and derivatives at ``x``, along a new first axis."""
        batches = np.resize(x, (-(-x.size // _BATCH), _BATCH))
        with in_float64():
            y = np.concatenate([self._compiled(batch) for batch in batches], axis=1)
        return y[:, : x.size].reshape(-1, *x.shape)

    @functools.cached_property
    def _compiled(self) -> jax.stages.Compiled:
        return self._lowered.compile()

    @functools.cached_property
    def size(self) -> Floats:
        """The typical magnitude of each derivative on [-1, 1]."""
        return np.asarray(np.nan_to_num(abs(self(_PROBES[:10])), posinf=0).mean(axis=1))


def curve(fn: Target, order: int = 0) -> Curve:
    """Compile ``fn`` with ``order`` derivatives, refusing one not elementwise."""
    return _named(fn, order) if isinstance(fn, str) else _build(fn, label(fn), order)


def lookup(fn: Target) -> Activation:
    """Return the callable that ``fn`` is or names, unchecked."""
    if isinstance(fn, str):
        return get(fn)
    if not callable(fn):
        raise TypeError(
            f"expected an activation's name or a callable, got {type(fn).__name__}. "
            "Pass the function itself, such as jaxact.gelu or 'gelu'."
        )
    return fn


@functools.lru_cache(maxsize=256)
def _named(name: str, order: int) -> Curve:
    return _build(lookup(name), name, order)


_checked: dict[Curve, Curve] = {}


def _build(fn: Activation, name: str, order: int) -> Curve:
    lowered = _lower(lookup(fn), name, order, _BATCH)
    text = lowered.as_text()
    epsilon = max(_EPSILON[dtype] for dtype in ["f64", *_NARROWING.findall(text)])
    digest = hashlib.sha256(text.encode()).digest()
    new = Curve(object() if _OPAQUE.search(text) else digest, name, epsilon, lowered)
    if (known := _checked.get(new)) is not None:
        return known
    _require_elementwise(fn, new)
    if len(_checked) >= 256:
        _checked.clear()
    _checked[new] = new
    return new


def _require_elementwise(fn: Activation, compiled: Curve) -> None:
    """Compare ``fn`` on a long array with ``fn`` on each entry alone."""
    single = _lower(fn, compiled.name, 0, 1)
    with in_float64():
        call = single.compile()
        alone = np.array([np.asarray(call(x))[0, 0] for x in _PROBES[:, None]])
    together = compiled(_PROBES)[0]
    slack = min(compiled.epsilon**0.5, 0.02)
    same = np.isclose(together, alone, slack, slack * compiled.size[0], equal_nan=True)
    if not same.all():
        i = same.argmin()
        raise ValueError(
            f"{compiled.name} is not elementwise: at x = {_PROBES[i]:.6g} it gives "
            f"{alone[i]:.6g} alone and {together[i]:.6g} inside an array. Pass a "
            "function whose every output depends on its own input only."
        )


def _lower(fn: Activation, name: str, order: int, length: int) -> jax.stages.Lowered:
    def value(x: jax.Array) -> jax.Array:
        try:
            y: Any = fn(x)
        except (TypeError, ValueError, IndexError) as error:
            raise ValueError(
                f"{name} is not elementwise, or not a JAX function of one array: on "
                f"a traced float64{list(x.shape)} it raised "
                f"{type(error).__name__} ({str(error).partition(chr(10))[0]}). Write "
                "it with jax.numpy, and bind any other arguments to scalars."
            ) from error
        if getattr(y, "shape", None) != x.shape or jnp.iscomplexobj(y):
            got = jax.typeof(y) if isinstance(y, jax.Array) else type(y).__name__
            raise ValueError(
                f"{name} is not elementwise: it maps float64{list(x.shape)} to {got}. "
                "Pass a function that returns one real number for each input."
            )
        return jnp.asarray(y, jnp.float64)

    def slope(f: Activation) -> Activation:
        # Reverse mode is what training uses, and all that custom_vjp allows.
        return jax.grad(lambda x: f(x).sum())

    derivatives: list[Activation] = [value]
    for _ in range(order):
        derivatives.append(slope(derivatives[-1]))
    with in_float64():
        program = jax.jit(lambda x: jnp.stack([f(x) for f in derivatives]))
        traced = program.trace(np.zeros(length))
        if len(traced.jaxpr.in_avals) > 1:
            raise ValueError(
                f"{name} closes over a traced value, which has no number yet. Analyze "
                "it with concrete parameters, such as their initial values."
            )
        lowered: jax.stages.Lowered = traced.lower()
        return lowered


@functools.cache
def _host() -> Any:
    """Return the CPU, as not every accelerator has float64; None if it is disabled."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return None


@contextlib.contextmanager
def in_float64() -> Iterator[None]:
    """Set aside, on this thread only, the settings that would disturb the analysis."""
    with (
        jax.enable_x64(True),
        jax.default_device(_host()),
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        jax.debug_nans(False),
        jax.debug_infs(False),
        jax.disable_jit(False),
        jax.transfer_guard("allow"),
    ):
        yield
