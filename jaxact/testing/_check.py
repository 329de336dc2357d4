"""What every activation should do, whatever its formula."""

import functools
import math
from collections.abc import Mapping, Sequence

import jax
import numpy as np

from jaxact._core.naming import title
from jaxact._probe.curve import resolve
from jaxact._probe.run import (
    BATCH,
    DTYPES,
    EVERYWHERE,
    Domain,
    DTypes,
    float_types,
    needs_x64,
    results,
    settings,
)
from jaxact._probe.target import Activation, Target, lookup
from jaxact.testing._parameters import Parameters
from jaxact.testing._results import BLOCK, Results
from jaxact.testing._search import inputs, require, search

_VECTOR, _OTHER_SHAPES = (3,), [(), (0,), (2, 1, 4)]
_USED_SHAPES = [(2,), (BATCH,), (BATCH // math.prod(BLOCK), *BLOCK)]  # by the rest
_SINGLE = np.dtype(np.float32)


def check_activation(
    fn: Target,
    *,
    surrogate: bool | Target = False,
    dtypes: DTypes = DTYPES,
    domain: Domain = EVERYWHERE,
    params: Mapping[str, tuple[float, float]] | None = None,
) -> None:
    """Check an elementwise activation for faults, with no claims about it.

    In each dtype it must keep shape and dtype, give a finite value and slope wherever
    the true ones are finite, and roughly agree with its exact formula, eagerly, under
    `jit` and under `vmap`. Under `grad` it must have the same value, and multiply
    any cotangent by the derivative. A failure names the operation and the line that cause it.

    Args:
        fn: An elementwise JAX callable, or a registered name.
        surrogate: Declares a slope that is not the derivative, on purpose. True skips
            that one check, and a function g requires the slope to be g's derivative.
        dtypes: Any of float32, bfloat16 and float16.
        domain: The least and the greatest input to try.
        params: The least and the greatest value to try for each keyword of `fn`. The
            slope in each is checked too. A function that `jaxact.activation` made has
            its other parameters tried around their defaults.

    >>> from jaxact import testing
    >>> try:
    ...     testing.check_activation(lambda x: jnp.log(1 + jnp.exp(x)))
    ... except AssertionError as error:
    ...     print(str(error).partition(" at <")[0])
    <lambda> has a non-finite value in float32 under jit: at x = 96, expected 96, got inf.
    Overflow in `exp`
    """  # noqa: E501
    __tracebackhide__ = True
    name, kinds = title(fn), float_types(dtypes)
    parameters = Parameters(lookup(fn), params or {})
    function = parameters.nominal
    sweeps = {dtype: inputs(dtype, domain, 2**15) for dtype in kinds}
    for dtype in kinds:
        require(name, _changed_type(name, function, dtype, [_VECTOR]))
    try:
        function = resolve(function)
        found = Results(function, surrogate, kinds)
    except ValueError as error:
        raise AssertionError(str(error)) from error.__cause__
    # Only now, so that a function along an axis is told that it is not elementwise.
    for dtype in kinds:
        require(name, _changed_type(name, function, dtype, _OTHER_SHAPES))
    require(name, _changed_type(name, function, kinds[0], _USED_SHAPES))
    require(name, found.mixing(kinds[0], sweeps[kinds[0]]))

    program = results(function)
    jitted, mapped = jax.jit(program), jax.jit(jax.vmap(program))
    with np.errstate(all="ignore"):
        for dtype, x in sweeps.items():
            require(name, found.wrong(jitted, dtype, "under jit", x, finite_too=False))
    search(name, found.wrong_rule, inputs(_SINGLE, domain, 2**15), _SINGLE, domain)
    for dtype, x in sweeps.items():
        search(
            name,
            functools.partial(found.wrong, jitted, dtype, "under jit"),
            x,
            dtype,
            domain,
        )
    with np.errstate(all="ignore"):
        for dtype, x in sweeps.items():
            require(name, found.wrong(program, dtype, "eagerly", x))
            require(name, found.wrong(mapped, dtype, "under vmap", x))
        require(name, parameters.fault(domain, has_surrogate=surrogate is not False))


def _changed_type(
    name: str, fn: Activation, dtype: np.dtype, shapes: Sequence[tuple[int, ...]]
) -> str | None:
    for shape in shapes:
        want = f"{dtype.name}{list(shape)}"
        try:
            with settings(needs_x64(dtype)):
                y = jax.eval_shape(lambda x: fn(x), jax.ShapeDtypeStruct(shape, dtype))
        except Exception as error:  # Whatever it raises is a finding.
            first_line = str(error).partition("\n")[0].rstrip(".")
            reason = f"{type(error).__name__}: {first_line}"
            raise AssertionError(
                f"{name} fails under jit on {want}: expected an array, got {reason}. "
                "An elementwise function takes a traced array of any shape."
            ) from (error if shape == _VECTOR else None)
        is_array = isinstance(y, jax.ShapeDtypeStruct)
        got = f"{y.dtype.name}{list(y.shape)}" if is_array else type(y).__name__
        if got != want:
            return f"does not keep its shape and dtype: expected {want}, got {got}"
    return None
