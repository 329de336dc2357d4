"""Hand-written derivatives, and a backward pass that keeps only the input."""

import functools
import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxact._core import backend
from jaxact._core.naming import call_by_name, name_of
from jaxact._jaxpr import programs

T = TypeVar("T")  # An array, or a list of them.
Kernel = Callable[..., Array]
Partial = Callable[..., ArrayLike] | None
Operands = dict[int, Array]  # The traced arguments, by position.
# By the position of an argument: its tangent, and whether that may be other than 0.
Tangents = dict[int, tuple[Array, Array | None]]


def deferred(linear: Callable[[T], T], tangent: T) -> T:
    """`linear(tangent)`, which keeps only what it closes over for the backward pass."""
    # Only a checkpoint's derivative can be transposed, and this map is its own.
    y: T = jax.jvp(backend.checkpoint(linear), (tangent,), (tangent,))[1]
    return y


def select(mask: ArrayLike | None, tangent: Array) -> Array:
    """The tangent where a mask holds, else 0, even if it is inf or NaN there."""
    if mask is None:
        return tangent
    # Or the backward pass would keep the zeros as an array.
    return deferred(lambda t: backend.zero_unless(mask, t), tangent)


@jax.custom_jvp
def _is_perturbed(x: Array) -> Array:
    """A constant that says whether `x` is being differentiated.

    A custom rule gets zeros for the tangent of an argument that is not, and those would
    turn an infinite partial into NaN. Pallas refuses JAX's own cure, symbolic zeros.
    """
    return jnp.equal(0, 1)  # Mosaic GPU cannot return a literal.


@_is_perturbed.defjvp
def _is_perturbed_jvp(primals: Any, tangents: Any) -> tuple[Array, Any]:
    return jnp.equal(1, 1), np.zeros((), jax.dtypes.float0)


def with_rule(
    value: Callable[..., T],
    rule: Callable[[list[Any], T, Tangents], T],
    args: Sequence[Any],
) -> T:
    """`value(*args)`, whose tangent is `rule(args, result, tangents)`."""
    traced: Operands = {
        i: a for i, a in enumerate(args) if isinstance(a, jax.core.Tracer)
    }
    moving = [i for i, a in traced.items() if jnp.issubdtype(a.dtype, jnp.inexact)]
    if not moving:
        return value(*args)
    constants = [None if i in traced else a for i, a in enumerate(args)]

    def complete(operands: Operands) -> list[Any]:
        return [operands.get(i, constant) for i, constant in enumerate(constants)]

    def differentiable(fn: Callable[[Operands], T]) -> Callable[[Operands], T]:
        kernel = jax.custom_jvp(backend.pinned(lambda operands, _: fn(operands)))
        kernel.defjvp(jvp)
        flagged = moving if len(moving) > 1 else []
        return lambda given: kernel(
            given, {i: _is_perturbed(given[i]) for i in flagged}
        )

    @backend.pinned
    def jvp(primals: Any, tangents: Any) -> tuple[T, T]:
        (operands, perturbed), (along, _) = primals, tangents
        # The scan of JAX 0.10 strips the outermost rule from a result. Without a second
        # inside a checkpoint, higher orders would be wrong and each constant be stored.
        y = shielded(operands)
        found = {i: (along[i], perturbed.get(i)) for i in moving}
        return y, rule(complete(operands), y, found)

    call = differentiable(lambda operands: value(*complete(operands)))
    shielded = differentiable(backend.checkpoint(call))
    return call(traced)


def derivatives(*partials: Partial) -> Callable[[Kernel], Kernel]:
    """Give an elementwise function hand-written derivatives, in both modes.

    Use it where automatic differentiation of the formula cancels, overflows or picks
    the wrong slope at a kink. It goes below `activation`, or on a helper. Like
    `jax.jit`, it needs pure functions. A traced value that a partial needs must be one
    of the function's arguments.

    Args:
        partials: One for each of the function's arguments, in order. Each takes all the
            arguments by position, and is differentiated in turn for higher orders. A
            boolean result stands for 0 or 1 and selects the tangent, so that an
            infinite cotangent stops at a plateau. None is a derivative that is 0.

    >>> @jaxact.derivatives(lambda x: 1 / jnp.cosh(x) ** 2)
    ... def tanh(x):
    ...     return jnp.tanh(x)
    >>> print(f"{jax.grad(tanh)(10.0):.3e}")  # 1 - tanh(x)² would round to 0.
    8.245e-09
    """

    def decorate(value: Kernel) -> Kernel:
        signature = inspect.signature(value)
        names = list(signature.parameters)
        usable = all(partial is None or callable(partial) for partial in partials)
        if len(partials) != len(names) or not usable:
            raise TypeError(
                f"{name_of(value)} takes {', '.join(names)}, so `derivatives` needs "
                f"{len(names)} partials, each a function or None. Got {partials}."
            )

        def by_position(*args: Any) -> Array:
            y: Array = call_by_name(
                value, signature, dict(zip(names, args, strict=True))
            )
            return y

        def traced(others: tuple[Any, ...], arrays: Operands) -> Array:
            return _with_partials(by_position, partials, others, arrays)

        # jit traces each piece once, however many layers and orders use it.
        traced.__name__ = name_of(value)
        cached = jax.jit(traced, static_argnums=0)

        @functools.wraps(value)
        def kernel(*args: Any, **kwargs: Any) -> Array:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            given = list(bound.arguments.values())
            if not any(isinstance(a, jax.core.Tracer) for a in given):
                return value(*args, **kwargs)
            arrays = {i: a for i, a in enumerate(given) if hasattr(a, "dtype")}
            others = tuple(None if i in arrays else a for i, a in enumerate(given))
            y: Array = backend.pinned(cached)(others, arrays)
            return y

        return kernel

    return decorate


def _with_partials(
    value: Kernel,
    partials: Sequence[Partial],
    others: tuple[Any, ...],
    arrays: Operands,
) -> Array:
    """`value` of the arguments, of which those that are no arrays are in `others`."""
    positions, count = list(arrays), len(others)

    def of_arrays(*given: Array) -> Array:
        args = dict(enumerate(others)) | dict(zip(positions, given, strict=True))
        return value(*args.values())

    # A custom rule would take what `value` closes over for a constant. So that follows
    # the arguments as more operands, in which JAX differentiates `value` itself.
    jaxpr, hoisted = programs.hoisted(of_arrays, *arrays.values())
    captured = hoisted[: -len(arrays)]

    def evaluate(*operands: Any) -> Array:
        ordered = [*operands[count:], *(operands[i] for i in positions)]
        y: Array = programs.evaluate(jaxpr, ordered)[0]
        return y

    def rule(operands: list[Any], y: Array, tangents: Tangents) -> Array:
        terms = []
        for i, (tangent, perturbed) in tangents.items():
            if i >= count:
                term = _along(evaluate, operands, i, tangent)
            elif (partial := partials[i]) is not None:
                if any(isinstance(c, jax.core.Tracer) for c in captured):
                    _refuse_traced_closure(partial, operands[:count])
                slope = backend.one_loop(partial, *operands[:count])
                term = _apply(slope, tangent, y)
            else:
                continue
            terms.append(select(perturbed, term))
        total = functools.reduce(operator.add, terms or [jnp.zeros_like(y)])
        return total if total.shape == y.shape else jnp.broadcast_to(total, y.shape)

    args = [arrays.get(i, other) for i, other in enumerate(others)]
    as_one_loop = functools.partial(backend.one_loop, evaluate)
    return with_rule(as_one_loop, rule, [*args, *captured])


def _refuse_traced_closure(partial: Callable[..., Any], args: list[Any]) -> None:
    """JAX runs a rule late, when a value that it closes over is no longer traced."""
    error = TypeError(
        "A partial that was given to `derivatives` closes over a traced value. Make "
        "that value an argument of the function, with a partial of its own."
    )
    try:
        _, used = programs.hoisted(lambda: partial(*args))
    except jax.errors.UnexpectedTracerError:
        raise error from None
    if any(
        isinstance(v, jax.core.Tracer) and all(v is not a for a in args) for v in used
    ):
        raise error


def _along(fn: Kernel, operands: list[Any], i: int, tangent: Array) -> Array:
    """The derivative of `fn` when only its i-th operand moves."""

    def moved(v: Array) -> Array:
        return fn(*operands[:i], v, *operands[i + 1 :])

    found: Array = jax.jvp(moved, (operands[i],), (tangent,))[1]
    return found


def _apply(partial: ArrayLike, tangent: Array, like: Array) -> Array:
    tangent = tangent if tangent.dtype == like.dtype else tangent.astype(like.dtype)
    if jnp.result_type(partial) == np.bool_:
        return select(partial, tangent)
    return jnp.asarray(partial, like.dtype) * backend.spread(tangent, like)


@derivatives(None, lambda exact, smooth: 1.0)
def straight_through(exact: Array, smooth: Array) -> Array:
    """The value of `exact`, with the derivatives of `smooth`."""
    return exact


def recomputed(fn: Kernel, *args: Array) -> Array:
    """`fn(*args)`, which keeps only `args` and what it closes over for the gradient.

    This is `jax.checkpoint`, moved into a derivative rule. So a trace of the value
    holds no checkpoint, and shows one flat list of operations.
    """
    jaxpr, given = programs.hoisted(fn, *args)

    def value(*operands: Array) -> Array:
        y: Array = programs.evaluate(jaxpr, operands, programs.inlining())[0]
        return y

    def rule(operands: list[Any], y: Array, tangents: Tangents) -> Array:
        def each_in_turn(moved: dict[int, Array]) -> Array:
            """A sum whose i-th term depends on the i-th operand alone."""
            terms = []
            for i, (_, perturbed) in tangents.items():
                inputs = [*operands[:i], moved[i], *operands[i + 1 :]]
                (term,) = programs.evaluate(jaxpr, inputs)
                terms.append(
                    term if perturbed is None else backend.zero_unless(perturbed, term)
                )
            total: Array = functools.reduce(operator.add, terms)
            return total

        at = {i: operands[i] for i in tangents}
        along = {i: tangent for i, (tangent, _) in tangents.items()}
        found: Array = jax.jvp(backend.checkpoint(each_in_turn), (at,), (along,))[1]
        return found

    return with_rule(functools.partial(backend.one_loop, value), rule, given)
