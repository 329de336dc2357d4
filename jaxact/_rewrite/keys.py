"""Select layers by their keys, their names or their scopes."""

import itertools
from collections.abc import Iterable, Sequence

from jaxact._rewrite.layers import Row, Survey

_MOST_LISTED = 40  # layers in an error


def check_keys(tool: str, keys: Iterable[object]) -> None:
    for key in keys:
        if not isinstance(key, str):
            raise TypeError(
                f"{tool}: a layer is selected by a string such as 'relu', '3_tanh' or "
                f"'encoder/mlp', got {key!r}."
            )


def choose(tool: str, survey: Survey, keys: Sequence[str]) -> dict[Row, str]:
    """Each row that some key selects, with the narrowest such key.

    A layer's own key is narrower than a scope, and a longer scope than a shorter one. A
    name is the widest. It also selects a gated unit whose gate has that name.
    """
    names = {name for v in survey.layers for name in (v.name, v.found.name)}
    scopes = {layer: f"/{survey.scope(layer)}/" for layer in survey.layers}

    def narrowness(key: str, row: Row) -> tuple[int, ...] | None:
        if key == row.key:
            return (3,)
        if key in names:
            own = row.layer.name, row.layer.found.name
            return (1, -own.index(key)) if key in own else None
        path = f"/{key.strip('/')}/"
        start = scopes[row.layer].rfind(path) if key.strip("/") else -1
        return (2, start + len(path), len(path)) if start >= 0 else None

    best: dict[Row, tuple[tuple[int, ...], str]] = {}
    for key in keys:
        ranks = {row: rank for row in survey.rows if (rank := narrowness(key, row))}
        if not ranks:
            raise ValueError(f"{tool}: {key!r} selects no layer. {_listing(survey)}")
        for row, rank in ranks.items():
            best[row] = max(best.get(row, ((), "")), (rank, key))
    return {row: best[row][1] for row in survey.rows if row in best}


def _listing(survey: Survey) -> str:
    if not survey.rows:
        return "The model has none."
    shown = [
        f"{row.key} in {scope}" if (scope := survey.scope(row.layer)) else row.key
        for row in itertools.islice(survey.rows, _MOST_LISTED)
    ]
    rest = len(survey.rows) - len(shown)
    more = f", and {rest} more, which jaxact.diagnose lists" if rest else ""
    return f"The layers are {', '.join(shown)}{more}."
