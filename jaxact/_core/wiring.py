"""Turn a few lines of mathematics into a public activation.

An argument's name gives its role. `x`, `logits`, `gate` and `up` are inputs; `axis`,
`where`, `key` and `surrogate` mean what they say; one with a boolean default is a flag.
Any other is a numeric parameter, which must be finite unless it is given a domain.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any, ParamSpec

import jax
import jax.numpy as jnp
from jax import Array

from jaxact._core import bfloat16
from jaxact._core import inputs as policy
from jaxact._core.precision import fence, round_like, working_dtype

P = ParamSpec("P")
Check = Callable[[str, str, Any], None]

PREFIX = "jaxact."  # of an activation's name in a jaxpr and in a profile
INPUTS = ("x", "logits", "gate", "up")


def _check_input(function: str, name: str, value: object) -> None:
    if not isinstance(value, jax.Array):  # Tracing checks its dtype, once.
        policy.check_array(function, name, value)


_CHECKS: dict[str, Check] = {
    **dict.fromkeys(INPUTS, _check_input),
    "axis": policy.check_axis,
    "where": policy.check_mask,
    "key": policy.check_key,
    "surrogate": policy.check_callable,
}


class Wiring:
    """The checks before an activation's body, and the casts around it."""

    def __init__(
        self,
        body: Callable[..., Array],
        domains: dict[str, policy.Domain],
        ordered: tuple[str, ...],
    ) -> None:
        self.name = body.__name__
        self.signature = inspect.signature(body)
        self.defaults = {n: p.default for n, p in self.signature.parameters.items()}
        self.ordered = ordered
        self.inputs = [n for n in self.defaults if n in INPUTS]
        self.flags = [n for n, value in self.defaults.items() if type(value) is bool]
        self.static = [n for n in self.defaults if n in (*self.flags, "axis")]
        self.parameters = [n for n in self.defaults if n not in (*_CHECKS, *self.flags)]
        self.checks: dict[str, Check] = _CHECKS | dict.fromkeys(
            self.flags, policy.check_flag
        )
        for n in self.parameters:
            self.checks[n] = domains.get(n, policy.FINITE).check

    def check(self, given: dict[str, Any]) -> None:
        """Refuse bad arguments while their values are still concrete."""
        for name, value in given.items():
            if name not in self.defaults:
                raise TypeError(
                    f"{self.name} has no argument `{name}`. "
                    f"It takes {', '.join(self.defaults)}."
                )
            self.checks[name](self.name, name, value)
        if self.ordered:
            bounds = {n: given.get(n, self.defaults[n]) for n in self.ordered}
            policy.check_order(self.name, **bounds)

    def prepare(
        self, given: dict[str, Any], integers: bool
    ) -> tuple[list[Array], dict[str, Any]]:
        """Split the arguments into the inputs and the rest, all of one rank."""
        arrays = []
        for name in self.inputs:
            x = policy.as_float(self.name, given[name], name)
            original = jnp.asarray(given[name])
            keep = integers and jnp.issubdtype(original.dtype, jnp.integer)
            arrays.append(original if keep else x)
        arrays = policy.broadcast(self.name, arrays)
        shape, work = arrays[0].shape, working_dtype(jnp.result_type(*arrays))

        # A default stays a Python number, for the body to combine in double precision.
        rest = {n: v for n, v in (self.defaults | given).items() if n not in INPUTS}
        for name in (n for n in self.parameters if n in given):
            value = jnp.asarray(given[name]).astype(work)
            rest[name] = policy.align(self.name, name, value, shape)
        if rest.get("where") is not None:
            mask = jnp.asarray(rest["where"])
            rest["where"] = policy.align(self.name, "where", mask, shape)
        return arrays, rest


def activation(
    *,
    recompute: bool = True,
    exact: bool = False,
    native: bool = False,
    integers: bool = False,
    ordered: tuple[str, ...] = (),
    **domains: policy.Domain,
) -> Callable[[Callable[P, Array]], Callable[P, Array]]:
    """Check, widen, compile and round around a body that sees float32 or float64.

    Args:
        recompute: Keep only the inputs for the backward pass. Turn it off where the
            body's own residual is smaller, such as a mask.
        exact: The body only selects among values. Given nothing but its input, it runs
            in that dtype, and keeps only a mask for the backward pass.
        native: The body is made of sums and built-in functions. It is left open to
            XLA's handling of those, and recomputed only for a narrow input, which its
            float32 residual would outweigh.
        integers: Integer inputs stay integers.
        ordered: Two parameters, of which the first must not be above the second.
        domains: The domain of each parameter that is not just finite.
    """

    def decorate(body: Callable[..., Array]) -> Callable[..., Array]:
        wiring = Wiring(body, domains, ordered)
        label = PREFIX + wiring.name

        def evaluate(*args: Any, **kwargs: Any) -> Array:
            given = wiring.signature.bind(*args, **kwargs).arguments
            arrays, rest = wiring.prepare(given, integers)

            if exact and len(given) == 1:
                return round_like(body(*arrays), arrays)
            dtype = jnp.result_type(*arrays)
            work = working_dtype(dtype)
            guard: Callable[..., Array] = jnp.asarray if native else fence
            cast: Callable[..., Array] = jnp.astype if native else bfloat16.cast

            def rounded(*arrays: Array) -> Array:
                wide = (guard(cast(x, work)) for x in arrays)
                y = body(**dict(zip(wiring.inputs, wide, strict=True)), **rest)
                return round_like(guard(y), arrays, cast)

            lean = dtype != work if native else recompute
            if not lean:
                return rounded(*arrays)
            y: Array = jax.checkpoint(rounded, prevent_cse=False)(*arrays)
            return y

        evaluate.__name__ = evaluate.__qualname__ = label
        evaluate.__signature__ = wiring.signature  # type: ignore[attr-defined]
        compiled = jax.jit(evaluate, static_argnames=wiring.static)

        @functools.wraps(body)
        def public(*args: Any, **kwargs: Any) -> Array:
            # A lone JAX array, the commonest call, has nothing to check here.
            if kwargs or len(args) != 1 or not isinstance(args[0], jax.Array):
                wiring.check(dict(zip(wiring.defaults, args, strict=False), **kwargs))
                if len(args) < len(wiring.inputs):  # Inputs lead in the jaxpr.
                    bound = wiring.signature.bind(*args, **kwargs)
                    args, kwargs = bound.args, bound.kwargs
                if kwargs.get("surrogate") is not None:
                    # It may close over values that change, so no trace of it is cached.
                    with jax.named_scope(label):
                        return evaluate(*args, **kwargs)
            y: Array = compiled(*args, **kwargs)
            return y

        public.wiring = wiring  # type: ignore[attr-defined]
        return public

    return decorate
