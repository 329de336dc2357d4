"""The error for an optional package that is not installed."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs_extra(module: str, extra: str) -> Iterator[None]:
    """Wrap the import of a package that `extra` brings."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{module} needs {error.name}. In jaxact's source folder, run "
            f"pip install '.[{extra}]'",
            name=error.name,
        ) from None
