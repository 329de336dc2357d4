"""Keep apart the modules that targets in different folders import."""

import sys
from pathlib import Path
from types import ModuleType


class Folders:
    """Each folder has a search path and modules of its own, as if it ran alone.

    Otherwise the first `helper.py` to be imported would stand in for every other.
    """

    def __init__(self) -> None:
        self._path, self._shared = list(sys.path), set(sys.modules)
        self._current: Path | None = None
        self._stored: dict[Path, tuple[list[str], dict[str, ModuleType]]] = {}

    def enter(self, folder: Path) -> None:
        """As for `python file.py` and `python -m module`, it leads the path."""
        if folder != self._current:
            self.leave()
            path, modules = self._stored.get(folder, ([str(folder), *self._path], {}))
            sys.path[:], self._current = path, folder
            sys.modules.update(modules)

    def leave(self) -> None:
        if self._current is None:
            return
        added = {Path(entry).resolve() for entry in set(sys.path) - set(self._path)}
        new = {name.partition(".")[0] for name in sys.modules} - self._shared
        own = {name for name in new if _folders_of(name) & {self._current, *added}}
        names = [name for name in sys.modules if name.partition(".")[0] in own]
        modules = {name: sys.modules.pop(name) for name in names}
        self._stored[self._current] = list(sys.path), modules
        sys.path[:], self._current = self._path, None


def _folders_of(name: str) -> set[Path]:
    """The entries of the search path in which a module or a package was found."""
    if (spec := getattr(sys.modules.get(name), "__spec__", None)) is None:
        return set()
    files = [spec.origin] if spec.has_location else []
    return {Path(p).parent.resolve() for p in spec.submodule_search_locations or files}
