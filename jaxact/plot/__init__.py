"""Pictures of activations. Each function returns a matplotlib figure."""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "jaxact.plot needs matplotlib: pip install 'jaxact[plot]'", name=error.name
    ) from error

from jaxact.plot._activations import curves, depth, errors
from jaxact.plot._diagnosis import diagnosis

__all__ = ["curves", "depth", "diagnosis", "errors"]
