"""Turn a few lines of mathematics into an activation."""

import functools
import inspect
import operator
import typing
from collections.abc import Callable, Sequence
from typing import Any, Literal, ParamSpec, overload

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxact._core import backend, inputs, shapes
from jaxact._core.claims import Claims
from jaxact._core.configured import BuiltIn
from jaxact._core.definition import Definition
from jaxact._core.naming import call_by_name
from jaxact._core.precision import round_like, widened, working_dtype
from jaxact._core.roles import Role
from jaxact._jaxpr.state import in_pallas_kernel

P = ParamSpec("P")
Keeps = Literal["input", "residuals", "mask", "output"]

# While this holds a function, each call goes there instead, as (definition, arguments).
# It is a part of jit's cache key. `diagnose` sets it.
watcher = jax.make_user_context(None)


@overload
def activation(body: Callable[P, Any], /) -> Callable[P, Array]: ...
@overload
def activation(
    *,
    claims: Claims | Sequence[Claims] = (),
    keeps: Keeps = "input",
    on_complex: Callable[..., Any] | None = None,
) -> Callable[[Callable[P, Any]], Callable[P, Array]]: ...
def activation(
    body: Callable[..., Any] | None = None,
    /,
    *,
    claims: Claims | Sequence[Claims] = (),
    keeps: Keeps = "input",
    on_complex: Callable[..., Any] | None = None,
) -> Any:
    """Make an activation like the built-in ones from a formula.

    The result checks its arguments, computes in float32 or float64, and rounds once to
    the input's dtype. It is compiled, so like `jax.jit` it needs a pure formula.

    The first argument is the input. Any other is a finite parameter that broadcasts to
    it, unless its type says otherwise: see `jaxact.arguments`.

    Args:
        body: The formula. Its input is an array of float32 or float64. A parameter is
            an array of that dtype that broadcasts to it, or its default.
        claims: What it promises, for `jaxact.testing.check_claims`. Give several for
            several settings of its parameters.
        keeps: What the backward pass keeps. With "input" it recomputes all else. With
            "residuals" it keeps what JAX would, which suits a formula that is costly or
            draws noise. "mask" is for a formula that only selects among values: given
            nothing but its input, that runs in the input's own dtype. "output" is for
            a formula with a custom derivative that reads its result. It gets the input
            in its own dtype, and must return that dtype. A traced parameter outside its
            domain arrives as NaN, which it must pass on.
        on_complex: The formula for complex input, with the same arguments. Without
            one, complex input is refused.

    >>> @jaxact.activation
    ... def telu(z, sharpness=1.0):
    ...     return z * jnp.tanh(jnp.exp(jnp.minimum(sharpness * z, 20)))
    >>> telu(jnp.bfloat16(1.0))
    Array(0.992188, dtype=bfloat16)
    """
    listed = list(claims) if isinstance(claims, list | tuple) else [claims]
    if not all(isinstance(claim, Claims) for claim in listed):
        raise TypeError(f"`claims` must be one or more jaxact.Claims, got {claims!r}.")
    if keeps not in (choices := typing.get_args(Keeps)):
        raise ValueError(f"`keeps` must be one of {choices}, got {keeps!r}.")
    if not (on_complex is None or callable(on_complex)):
        raise TypeError(f"`on_complex` must be a function, got {on_complex!r}.")

    def decorate(body: Callable[..., Any]) -> Callable[..., Array]:
        if not callable(body):
            raise TypeError(
                f"activation decorates a function, got {body!r}. Its options are "
                "keywords, as in @jaxact.activation(claims=...)."
            )
        definition = Definition(body, typing.cast(list[Claims], listed))
        evaluate = functools.partial(_evaluate, definition, body, keeps, on_complex)
        public = _public(definition, evaluate)
        if inspect.isfunction(body) and "jaxact._activations." in str(body.__module__):
            public = BuiltIn(public)
        definition.function = functools.wraps(body)(public)
        vars(definition.function)["definition"] = definition
        definition.function.__name__ = definition.name
        return definition.function

    return decorate if body is None else decorate(body)


def _public(
    definition: Definition, evaluate: Callable[[dict[str, Any]], Array]
) -> Callable[..., Array]:
    """Check the arguments while they are concrete, and call the compiled formula."""

    def traced(*args: Any, **kwargs: Any) -> Array:
        return evaluate(definition.bind(*args, **kwargs))

    traced.__name__ = traced.__qualname__ = f"jaxact.{definition.name}"  # in a profile
    traced.__signature__ = definition.signature  # type: ignore[attr-defined]
    static = definition.having(Role.FLAG, Role.STATIC, Role.AXIS)
    compiled = jax.jit(traced, static_argnames=static)
    names, functions = list(definition.arguments), definition.having(Role.FUNCTION)

    def public(*args: Any, **kwargs: Any) -> Array:
        run: Callable[..., Array] = compiled
        # A lone JAX array, the commonest call, is checked once, when it is traced.
        if kwargs or len(args) != 1 or not isinstance(args[0], jax.Array):
            given = definition.accept(dict(zip(names, args, strict=False), **kwargs))
            args = (*(given[n] for n in names[: len(args)]), *args[len(names) :])
            kwargs = {name: given[name] for name in kwargs}
            if any(given.get(name) is not None for name in functions):
                run = traced  # What a function closes over may change, so no cache.
        if watcher.value is not None:
            run = functools.partial(watcher.value, definition, run)
        elif args and isinstance(args[0], jax.core.Tracer) and in_pallas_kernel():
            run = backend.pinned(run)  # The cache of JAX 0.10 does not tell by itself.
        return run(*args, **kwargs)

    return public


def _evaluate(
    definition: Definition,
    body: Callable[..., Any],
    keeps: Keeps,
    on_complex: Callable[..., Any] | None,
    given: dict[str, Any],
) -> Array:
    arrays = _input_arrays(definition, given)
    dtype = jnp.result_type(*arrays)
    if is_complex := jnp.issubdtype(dtype, jnp.complexfloating):
        if on_complex is None:
            raise TypeError(
                f"{definition.name}: got an input of dtype {dtype}, but it is defined "
                "for real numbers only. Pass a real array."
            )
        body = on_complex
    others, valid = _other_arguments(definition, given, arrays[0].shape, dtype)

    def formula(*arrays: Array) -> Array:
        named = dict(zip(definition.inputs, arrays, strict=True)) | others
        for name in definition.parameters if is_complex else ():
            named[name] = (
                None if others[name] is None else jnp.astype(others[name], dtype)
            )
        y = call_by_name(body, definition.signature, named)
        y = jnp.asarray(inputs.as_array(definition.name, "its result", y))
        return y if valid is None or keeps == "output" else _nan_unless(valid, y)

    if is_complex or not jnp.issubdtype(dtype, jnp.floating):
        return formula(*arrays)
    if keeps == "output" or (keeps == "mask" and len(given) == 1):
        return round_like(formula(*arrays), arrays)
    # In a narrow type, a float32 residual would outweigh the input.
    narrow = dtype != working_dtype(dtype) and definition.kind != "random"
    along_rows = bool(definition.having(Role.MASK))
    return widened(formula, arrays, keeps != "residuals" or narrow, along_rows)


def _input_arrays(definition: Definition, given: dict[str, Any]) -> list[Array]:
    arrays = []
    for name in definition.inputs:
        value = given.get(name, definition.defaults[name])
        x = jnp.asarray(inputs.as_array(definition.name, name, value))
        keeps_integers = definition.arguments[name].role is Role.INTEGER_INPUT
        is_kept = keeps_integers and jnp.issubdtype(x.dtype, jnp.integer)
        arrays.append(x if is_kept else inputs.as_float(x))
    return shapes.broadcast(definition.name, arrays)


def _other_arguments(
    definition: Definition, given: dict[str, Any], shape: tuple[int, ...], dtype: Any
) -> tuple[dict[str, Any], Array | None]:
    """All but the inputs, aligned, and where the parameters are in their domains."""
    others = definition.defaults | given
    others = {n: v for n, v in others.items() if n not in definition.inputs}
    tests = []
    for name in definition.having(Role.PARAMETER, Role.MASK):
        # A default stays a Python number, for the body to combine in double precision.
        if others[name] is None or (
            name not in given and isinstance(others[name], int | float)
        ):
            continue
        value = jnp.asarray(others[name])
        others[name] = shapes.align(definition.name, name, value, shape)
        if name in definition.parameters:
            value = others[name].astype(working_dtype(dtype))
            tests.append(definition.arguments[name].domain.holds(inputs.flushed(value)))
            others[name] = _nan_unless(tests[-1], value)
    for name in definition.parameters if tests else ():
        if (low := definition.arguments[name].domain.not_below) is not None:
            tests.append(others[low] <= others[name])
    return others, functools.reduce(operator.and_, tests) if tests else None


def _nan_unless(valid: Array, x: Array) -> Array:
    """A product, unlike a selection, makes the gradient NaN as well."""
    # Not Python numbers, which JAX 0.10.0 gives the mask's type in a Triton kernel.
    return x * jnp.where(valid, np.float32(1), np.float32(np.nan)).astype(x.dtype)
