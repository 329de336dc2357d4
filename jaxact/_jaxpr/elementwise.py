"""JAX's elementwise primitives on real numbers, by name, in every supported release.

Each entry of such a primitive's result depends only on the same entry of each operand.
tests/test_jax_internals.py fails when JAX adds one that is not here.
"""

# These return their operand, for the sake of a compiler or a transformation.
COPIES = frozenset(
    {
        *("copy", "name", "optimization_barrier", "stage", "stop_gradient"),
        *("layout_constraint", "pvary", "reshard", "sharding_constraint"),
    }
)
# These change at most the precision or the type.
CASTS = frozenset({"convert_element_type", "reduce_precision"})
SUMS = frozenset({"add", "add_any", "neg", "sub"})
# These are linear in some operands, once the others are fixed.
PRODUCTS = frozenset({"div", "fma", "fmuladd", "mul", "select_n"})
# These are smooth wherever they are defined.
CURVES = frozenset(
    {
        *("integer_pow", "one_minus_square", "polynomial", "pow", "square"),
        *("cbrt", "rsqrt", "sqrt"),
        *("exp", "exp2", "exp2m1", "expm1", "logistic"),
        *("log", "log1p", "log2", "log2p1"),
        *("cos", "sin", "tan", "acos", "asin", "atan", "atan2"),
        *("cospi", "sinpi", "tanpi", "acospi", "asinpi", "atanpi", "atan2pi"),
        *("cosh", "sinh", "tanh", "acosh", "asinh", "atanh"),
        *("erf", "erf_inv", "erfc", "bessel_i0e", "bessel_i1e"),
        *("digamma", "lgamma", "polygamma", "zeta"),
        *("igamma", "igamma_grad_a", "igammac", "regularized_incomplete_beta"),
    }
)
KINKS = frozenset({"abs", "clamp", "max", "min"})
JUMPS = frozenset({"ceil", "floor", "nextafter", "rem", "round", "sign"})
# These return booleans.
COMPARISONS = frozenset(
    {"eq", "eq_to", "ge", "gt", "is_finite", "le", "le_to", "lt", "lt_to", "ne"}
)
# These take booleans or integers, or read the bits of a float.
BITWISE = frozenset(
    {
        *("and", "not", "or", "xor", "bitcast_convert_type"),
        *("clz", "mulhi", "population_count"),
        *("shift_left", "shift_right_arithmetic", "shift_right_logical"),
    }
)
ELEMENTWISE = (
    COPIES | CASTS | SUMS | PRODUCTS | CURVES | KINKS | JUMPS | COMPARISONS | BITWISE
)
