"""A real model on real data."""

import plain_jax


def test_the_plain_jax_example_learns_the_digits():
    assert plain_jax.main() >= 0.95
