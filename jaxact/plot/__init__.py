"""Pictures of activations. Each function returns a matplotlib figure."""

from jaxact._core.extras import needs_extra

with needs_extra(__name__, "plot"):
    import matplotlib  # noqa: F401

from jaxact.plot._activations import curves, depth, errors
from jaxact.plot._diagnosis import diagnosis

__all__ = ["curves", "depth", "diagnosis", "errors"]
