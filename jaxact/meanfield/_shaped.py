"""An activation with an affine map on each side."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
from jax.typing import ArrayLike

from jaxact._core.activation import activation
from jaxact._core.naming import name_of
from jaxact._probe.target import Target, lookup


@dataclasses.dataclass(frozen=True)
class Shaped:
    """``output_scale · (fn(input_scale · x + input_shift) + output_shift)``.

    An ordinary activation: it keeps the dtype, rounds a narrow float once, works
    under every transformation, and hashes and pickles if ``fn`` does. Like
    ``jax.jit``, it takes ``fn`` to be pure: if ``fn`` changes, shape it again.
    """

    fn: Target
    input_scale: float
    input_shift: float
    output_shift: float
    output_scale: float

    def __call__(self, x: ArrayLike) -> jax.Array:
        return self._kernel(x)

    def __reduce__(self) -> tuple[Any, ...]:
        # Leaves out the compiled kernel, which does not pickle.
        return Shaped, tuple(getattr(self, f.name) for f in dataclasses.fields(self))

    @property
    def __name__(self) -> str:
        return f"shaped_{name_of(self.fn)}"

    @functools.cached_property
    def _kernel(self) -> Callable[..., jax.Array]:
        fn = lookup(self.fn)

        def formula(x: jax.Array) -> jax.Array:
            y = fn(self.input_scale * x + self.input_shift).astype(x.dtype)
            return self.output_scale * (y + self.output_shift)

        formula.__name__ = self.__name__
        shaped = activation(formula)
        vars(shaped)["definition"].has_units = False  # They are those of `fn`.
        return shaped
