"""The text of a program for each seed, from a grammar.

In a form, each capital in braces stands for a part that is drawn in turn:

    E  floats in the input's shape      W  the same, with one more axis of 3
    B  booleans in that shape           I  integers in that shape
    C  a constant                       T  a table of 3 constants
    F  a function of floats             G  a function of two
    X  the input                        S  a function of one scalar
"""

import random
import re

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special

import jaxact

NUMBERS = (
    "0. -0. 1. -1. 2. -2. 3. .5 -.5 .25 1.5 -2.5 1. 2. .5 jnp.inf -jnp.inf jnp.nan"
)
FUNCTIONS = [
    *(
        f"jnp.{name}"
        for name in (
            *("exp", "expm1", "exp2", "log", "log1p", "log2", "sqrt", "cbrt", "square"),
            *("sin", "cos", "tan", "tanh", "sinh", "cosh", "sinc", "reciprocal"),
            *("asin", "acos", "atan", "asinh", "acosh", "atanh", "nan_to_num"),
            *("abs", "negative", "sign", "floor", "ceil", "round", "trunc"),
        )
    ),
    *(f"special.{name}" for name in ("erf", "erfc", "ndtr", "logit", "entr", "erfinv")),
    *(
        f"{module}.{name}"
        for module in ("jax.nn", "jaxact")
        for name in (
            *("relu", "relu6", "elu", "celu", "selu", "leaky_relu", "sigmoid", "silu"),
            *("softplus", "log_sigmoid", "gelu", "mish", "soft_sign", "squareplus"),
            *("hard_tanh", "hard_sigmoid", "hard_silu", "sparse_plus"),
        )
    ),
    *("lax.rsqrt", "lax.stop_gradient", "jaxact.step", "jaxact.snake", "jaxact.logit"),
    "jaxact.get('step', surrogate='sigmoid')",
    "jaxact.get('hard_tanh', min_val=-2., max_val=.5)",
    "jaxact.get('silu', beta=2.)",
    "jaxact.get('elu', alpha=2.)",
]
PAIRS = [
    *(
        f"jnp.{name}"
        for name in (
            *("add", "subtract", "multiply", "divide") * 3,
            *("maximum", "minimum", "fmax", "fmin", "power", "mod", "fmod", "hypot"),
            *("floor_divide", "copysign", "logaddexp", "heaviside"),
        )
    ),
    *("special.xlogy", "special.xlog1py", "jaxact.swiglu", "jaxact.reglu"),
]
# Most of these combine entries or count them, some only where samples would not look.
ACROSS = [
    "{E} - jax.nn.relu({X}.mean() - 1000)",
    "{E} - {X}.mean(tuple(range(1, {X}.ndim)), keepdims=True)",
    "{E} + {E}[..., :1]",
    "{E} + {E}.max(0)",
    "{E} * {X}.size",
    "{E} * {X}.ndim",
    "jnp.flip({E}, -1)",
    "jnp.roll({E}, 1)",
    "jnp.cumsum({E}, -1)",
    "jnp.sort({E}, 0)",
    "{E}.T.reshape({X}.shape)",
    "{E}.at[..., 5:].set({C})",
    "{E}.at[0].add(1.)",
    "jnp.where(jnp.arange({X}.shape[-1]) < 7, {E}, {E})",
    "jnp.where(({X} > 1).any(), {E}, {E})",
    "jnp.take({E}.ravel(), {I})",
    "lax.pad({E}, 0., [(1, -1, 0)] * {X}.ndim)",
    "({E}[..., None] * {X}).sum(-1)",
    "jnp.moveaxis({W}.reshape(3, *{X}.shape), 0, -1)[..., 0]",
    "lax.scan(lambda c, v: (v, c), jnp.zeros_like({X}[0]), {E})[1]",
    "lax.dynamic_update_slice({E}, jnp.ones((1,) * {X}.ndim), (0,) * {X}.ndim)",
    "jax.nn.softmax({E})",
]
FORMS = {
    "E": [
        *["{F}({E})"] * 14,
        *["{G}({E}, {E})", "{G}({E}, {C})", "{G}({C}, {E})"] * 4,
        *["jnp.where({B}, {E}, {E})", "jnp.where({B}, {E}, {C})"] * 2,
        *("{E} * {B}", "{E} * {I}", "{E} ** {I}", "{E} ** 3", "{E} ** -2"),
        "jnp.clip({E}, {C}, {C})",
        "jnp.nan_to_num({E}, nan={N}, posinf=4., neginf=-4.)",
        "jnp.select([{B}, {B}], [{E}, {E}], {C})",
        "jnp.piecewise({E}, [{B}, {B}], [{F}, {N}, {F}])",
        "jnp.polyval({T}, {E})",
        *("{T}[{I}]", "jnp.take({T}, {I})", "jnp.take({T}, {I}, fill_value={N})"),
        "jnp.take({T}, {I}, mode='wrap')",
        "jnp.take_along_axis({W}, {I}[..., None], -1)[..., 0]",
        *(f"{{W}}.{fold}(-1)" for fold in ("sum", "prod", "max", "min", "mean")),
        *("{W} @ {T}", "{W}[..., 1]", "jnp.einsum('...i,...i', {W}, {W})"),
        "jnp.moveaxis({W}, -1, 0)[::2].sum(0)",
        "jax.nn.logsumexp({W}, -1)",
        "{F}({E}.ravel()).reshape({X}.shape)",
        "{F}({E}.T).T",
        "jax.jit({F})({E})",
        "jax.checkpoint({F})({E})",
        "jax.jvp({F}, ({E},), ({E},))[1]",
        "jax.grad(lambda v: {F}(v).sum())({E})",
        "jnp.vectorize({S})({E})",
        "jnp.vectorize(jax.grad({S}))({E})",
        "lax.map({F}, {E})",
        "lax.fori_loop(0, 2, lambda i, y: {G}(y, {E}) + i, {E})",
        "lax.scan(lambda y, c: ({G}(y, c), y), {E}, {T}, reverse={R})[1][1]",
        "lax.cond({C} > 0, {F}, {F}, {E})",
    ],
    "S": [
        *("{F}", "{F}", "lambda v: {G}({F}(v), v)"),
        "lambda v: lax.cond(v > {N}, {F}, {F}, v)",
        "lambda v: lax.switch((v > 0) * 1 + (v > 1), [{F}, {F}, {F}], v)",
    ],
    "W": [
        *("{G}({E}[..., None], {T})", "{G}({T}, {E}[..., None])", "{F}({W})"),
        *("jnp.stack([{E}, {E}, {E}], -1)", "jnp.flip({W}, -1)"),
        "jnp.pad({W}[..., 1:], [(0, 0)] * {X}.ndim + [(1, 0)], constant_values={N})",
        "jax.vmap({G}, (None, 0), -1)({E}, {T})",
        "jax.nn.one_hot({I}, 3)",
    ],
    "B": [
        *(
            f"({{E}} {sign} {{{other}}})"
            for sign in ("<", "<=", ">", ">=", "==", "!=")
            for other in "CE"
        ),
        *("({B} & {B})", "({B} | {B})", "({B} ^ {B})", "(~{B})", "({I} > 0)"),
        *(f"jnp.{test}({{E}})" for test in ("isnan", "isfinite", "isinf", "signbit")),
        *("({W} > 0).any(-1)", "({W} < 1).all(-1)"),
    ],
    "I": [
        *("({B} * 1)", "({B} * 5 - 1)", "({I} + {I})", "({I} * {I} // 2)", "({I} % 2)"),
        *("jnp.where({B}, {I}, -2)", "({W} > 0).sum(-1)", "({W} > 0).argmax(-1)"),
    ],
    "C": [
        *["{N}"] * 8,
        *("{F}({C})", "{G}({C}, {C})", "{T}.sum()", "{T}[1]", "{T}.max()"),
        "jax.vmap({G}, (0, None))({T}, {T})[0, 2]",
        "jax.vmap({G}, (0, 1))(jnp.outer({T}, {T}), jnp.outer({T}, {T}))[0, 1]",
        "jax.grad({F})({C})",
    ],
    "T": [
        *("jnp.array([{N}, {N}, {N}])", "jnp.arange(1., 4.)", "jnp.linspace(-1, 1, 3)"),
        *(
            "(jnp.arange(3) - 1.)",
            "{F}({T})",
            "({T} * {C})",
            "jnp.cumsum(jnp.arange(3)) * .5",
        ),
    ],
}
# What each part is when no depth is left.
ENDS = {
    "E": ["x", "x", "x", "(-x)", "(x - 1)", "(x * .5)"],
    "S": ["{F}"],
    "W": ["(x[..., None] * {T})"],
    "B": ["(x > 0)", "(x <= 1)"],
    "I": ["((x > 0) * 1)", "((x > -1) * 2 + (x > 1))"],
    "C": ["{N}"],
    "T": ["jnp.array([{N}, {N}, {N}])", "jnp.arange(1., 4.)"],
    "N": NUMBERS.split(),
    "F": FUNCTIONS,
    "G": PAIRS,
    "R": ["True", "False"],
    "X": ["x"],
}
SHARE_ACROSS = 0.03  # of the parts in the input's shape


def text(seed):
    rng = random.Random(seed)

    def part(kind, depth):
        if depth <= 0 or kind not in FORMS:
            forms = ENDS[kind]
        else:
            is_across = kind == "E" and rng.random() < SHARE_ACROSS
            forms = ACROSS if is_across else FORMS[kind]
        filled = re.sub(
            r"{(\w)}",
            lambda found: part(found[1], depth - rng.choice((1, 1, 2))),
            rng.choice(forms),
        )
        return filled if re.fullmatch(r"[\w.]+", filled) else f"({filled})"

    return f"lambda x: {part('E', rng.choice((1, 2, 3, 3, 4)))}"


def program(source):
    modules = {"jax": jax, "jnp": jnp, "np": np, "lax": lax, "special": special}
    return eval(source, {"jaxact": jaxact, **modules})
