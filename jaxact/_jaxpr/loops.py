"""Keep XLA from splitting a short loop over a CPU's threads. This serves speed only.

XLA counts a polynomial's operations as work, and a built-in `exp` as next to none. So
it splits our loops from about 2,000 elements, and those of `jax.nn` from 65,000. At
such sizes, waking a thread takes longer than the loop. XLA does not split what is in a
"small call", which it compiles as one piece.

Only the lowering knows the size that `vmap` leaves, so a primitive carries the loop.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

import jax
from jax import Array
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from jaxact._jaxpr import elementwise, programs
from jaxact._jaxpr.programs import Jaxpr

T = TypeVar("T")

# XLA splits no loop that is shorter than these, and in a longer one a thread pays.
SHORT = range(2**10 + 1, 2**14 + 1)
# With fewer operations a loop is limited by memory, and XLA leaves it whole.
_HEAVY = 10
# A release that cannot compile our small call would break a model, so each is tried.
_IS_TRIED = jax.__version_info__ < (0, 13)
# A small call cannot hold a library's routine, as a sum or a special function may be.
_ARITHMETIC = frozenset(
    {
        *elementwise.SUMS | elementwise.PRODUCTS | elementwise.KINKS,
        *elementwise.COMPARISONS | elementwise.BITWISE | elementwise.CASTS,
        *("integer_pow", "square", "sqrt", "rsqrt", "floor", "round", "sign"),
        *("broadcast_in_dim", "jaxact_cast", "pvary"),
    }
)


def in_one_thread(fn: Callable[..., T], *args: Any) -> T:
    """`fn(*args)`, as a loop that is not split, if it is short and heavy arithmetic."""
    sizes = [a.size for a in args if isinstance(a, jax.core.Tracer)]
    # A size may be symbolic.
    may_be_short = all(isinstance(n, int) and n < SHORT.stop for n in sizes)
    if not (sizes and may_be_short and _IS_TRIED):
        return fn(*args)
    jaxpr, operands = programs.hoisted(lambda: fn(*args))
    run = _loop.bind if _is_heavy_arithmetic(jaxpr) else _evaluate
    return cast(T, run(*operands, jaxpr=jaxpr))


def _is_heavy_arithmetic(jaxpr: Jaxpr) -> bool:
    kinds = map(programs.kind, programs.equations(jaxpr))
    operations = [kind for kind in kinds if kind not in programs.CALLS]
    return len(operations) >= _HEAVY and _ARITHMETIC.issuperset(operations)


def _evaluate(*operands: Array, jaxpr: Jaxpr, rule: Any = programs.bind) -> Any:
    return programs.evaluate(jaxpr, operands, rule)[0]


def _flat(*operands: Array, jaxpr: Jaxpr) -> Any:
    return _evaluate(*operands, jaxpr=jaxpr, rule=programs.inlining())


def _small_call(*operands: Array, jaxpr: Jaxpr) -> Any:
    # XLA still plans to split the loop, which JAX 0.10 cannot compile if that loop is
    # the call's result. With a second result, a tuple takes its place.
    y, _ = jax.jit(lambda *operands: (_flat(*operands, jaxpr=jaxpr), 0))(*operands)
    return set_xla_metadata(y, xla_cpu_small_call=True, inlineable=False)


def _lower_for_cpu(context: Any, *operands: Any, jaxpr: Jaxpr) -> Any:
    size = context.avals_out[0].size
    form = _small_call if isinstance(size, int) and size in SHORT else _flat
    return mlir.lower_fun(form, multiple_results=False)(context, *operands, jaxpr=jaxpr)


def _batch(operands: Sequence[Array], axes: Any, jaxpr: Jaxpr) -> tuple[Any, int]:
    mapped = jax.vmap(functools.partial(_evaluate, jaxpr=jaxpr), tuple(axes))
    return in_one_thread(mapped, *operands), 0


def _differentiate(operands: Sequence[Array], tangents: Any, jaxpr: Jaxpr) -> Any:
    """As the body is, whose kernels have rules and make loops of their own."""
    along = {i: t for i, t in enumerate(tangents) if not isinstance(t, ad.Zero)}

    def body(moved: dict[int, Array]) -> Any:
        return _evaluate(*(dict(enumerate(operands)) | moved).values(), jaxpr=jaxpr)

    return jax.jvp(body, ({i: operands[i] for i in along},), (along,))


_loop = Primitive("jaxact_loop")
_loop.def_impl(_evaluate)
_loop.def_abstract_eval(lambda *_, jaxpr: jaxpr.out_avals[0])
ad.primitive_jvps[_loop] = _differentiate
batching.primitive_batchers[_loop] = _batch
mlir.register_lowering(_loop, mlir.lower_fun(_flat, multiple_results=False))
mlir.register_lowering(_loop, _lower_for_cpu, platform="cpu")
