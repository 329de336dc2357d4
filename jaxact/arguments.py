"""Types that declare what an argument of a `jaxact.activation` is for.

The first argument is the input. Any other is a finite parameter, unless it is a `bool`,
an `int` or a `str`, which are static, or has one of these types:

    Positive, NonNegative, Number   a parameter in that domain; Number admits ±inf
    Annotated[float, Domain(...)]   a parameter in a domain of your own
    Input                           a further input, as in a gated unit
    IntegerInput                    an input whose integers stay integers
    Key                             a PRNG key, which may come before the input
    Axis                            one or several axes, or None for all
    Mask                            booleans that broadcast to the input, or None
    Function                        a callable or an activation's name, or None
"""

from jaxact._core.roles import (
    Axis,
    Domain,
    Function,
    Input,
    IntegerInput,
    Key,
    Mask,
    NonNegative,
    Number,
    Positive,
)

__all__ = [
    "Axis",
    "Domain",
    "Function",
    "Input",
    "IntegerInput",
    "Key",
    "Mask",
    "NonNegative",
    "Number",
    "Positive",
]
