"""Every test runs under JAX's strictest settings, with seeded hypothesis."""

import contextlib
import gc

import hypothesis
import jax
import pytest

import jaxact
from jaxact._core import backend

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")

# Tracing makes many small objects, and JAX's caches keep millions of them alive.
gc.set_threshold(100_000, 50, 100)

jax.config.update("jax_num_cpu_devices", 8)
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def on_cpu(request):
    if request.config.option.portable or jax.default_backend() != "cpu":
        pytest.skip("this is a test of the CPU form")


@pytest.fixture
def one_device():
    """As on most machines. With several devices, some kernels take another path."""
    with jax.set_mesh(jax.make_mesh((1,), ("one",), (jax.sharding.AxisType.Auto,))):
        yield


@pytest.fixture
def standard_promotion():
    """JAX's defaults, for third-party code that relies on them."""
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


def pytest_addoption(parser):
    parser.addoption("--portable", action="store_true", help="test the portable form")
    parser.addoption(
        "--no-barriers", action="store_true", help="make every barrier the identity"
    )


def pytest_configure(config):
    if config.option.no_barriers:
        backend.barrier = lambda x: x


@pytest.fixture(autouse=True)
def form(request):
    chosen = request.config.option.portable
    with jaxact.portable() if chosen else contextlib.nullcontext():
        yield
