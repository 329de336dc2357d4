"""A formula over the real numbers, and rigorous arithmetic on it with python-flint.

`lowering` turns a jaxpr into a graph of `nodes`, by the `rules` for JAX's primitives,
and checks its `constants`. A node is a real number or undefined; `specials` knows which
infinity or NaN JAX has there, and `trees` holds the booleans and integers. `points`
evaluates a formula and `box` encloses it, with the `intervals` and `functions`.
`search` bounds a formula or its derivative from `calculus`, for a `proof`.
"""
