"""Tell apart two traces that differ only in a custom derivative."""

import weakref
from collections.abc import Hashable
from typing import Any

import jax

from jaxact._diagnose import operations as ops
from jaxact._jaxpr import places, programs
from jaxact._jaxpr.fingerprint import fingerprint
from jaxact._jaxpr.programs import Equation, Jaxpr

_KNOWN: weakref.WeakKeyDictionary[Jaxpr, Hashable] = weakref.WeakKeyDictionary()


def custom_slopes(jaxpr: Jaxpr) -> Hashable:
    """What the rules of its elementwise functions compute. A jaxpr holds no rules."""
    if (jaxpr := programs.opened(jaxpr)) not in _KNOWN:
        nests = (e for e in jaxpr.eqns if programs.bodies(e) and not ops.is_declared(e))
        _KNOWN[jaxpr] = tuple(map(_inside, nests))
    return _KNOWN[jaxpr]


def _inside(eqn: Equation) -> Hashable:
    def pulled_back(*operands: Any) -> Any:
        y, pull_back = jax.vjp(lambda *v: programs.bind(eqn, v), *operands)
        return pull_back(y)

    found: list[Hashable] = []

    def read_bodies() -> None:
        found.extend(map(custom_slopes, programs.bodies(eqn)))

    with programs.as_traced(eqn):
        if ops.has_own_slope(eqn) and not _is_jax_relu(eqn):
            types = (atom.aval for atom in eqn.invars)
            found.append(fingerprint(jax.make_jaxpr(pulled_back)(*types)))
        elif programs.kind(eqn) == "shard_map":  # A rule needs the mesh's axes too.
            jax.eval_shape(programs.read_shard_map(eqn).wrap(read_bodies, (), None))
        else:
            read_bodies()
    return tuple(found)


def _is_jax_relu(eqn: Equation) -> bool:
    """Its rule never changes, and tracing it for every layer would take a while."""
    inside = programs.opened(*programs.bodies(eqn)).eqns
    is_relu = [e.params.get("name") for e in inside] == ["relu"]
    return is_relu and places.author([eqn]) == "jax"
