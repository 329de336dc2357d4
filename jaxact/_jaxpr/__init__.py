"""Everything that uses a semi-public part of JAX: jaxprs, primitives, tracing state.

Each such use has a test in tests/test_jax_internals.py that fails if JAX changes it.
"""
