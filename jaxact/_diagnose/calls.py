"""Find the marked activations in a jaxpr, and refuse what would hide one."""

import dataclasses
import functools
import os
import sysconfig
from collections.abc import Mapping
from typing import Any

from jaxact._diagnose.watch import marker
from jaxact._jaxpr import programs
from jaxact._jaxpr.programs import Equation, Jaxpr

_OPAQUE = ("call_exported", "pure_callback", "io_callback")
_REPAIRS = {
    "while": "Use lax.scan, or lax.fori_loop with constant bounds.",
    "shard_map": "Shard the arguments and let jit partition the model.",
}
_REPAIR = "Diagnose the function that it wraps."
_FRAMEWORKS = ("jax", "jaxlib", "jaxact", "flax", "equinox")
_STDLIB = sysconfig.get_path("stdlib")
_HERE = os.path.dirname(__file__)


@dataclasses.dataclass(frozen=True)
class Context:
    """Where an equation stands, given the equations that enclose it."""

    place: str = ""
    scopes: tuple[str, ...] = ()  # such as Linen's module path

    def enter(self, eqn: Equation) -> "Context":
        return Context(_place(eqn) or self.place, (*self.scopes, *programs.scopes(eqn)))

    @property
    def where(self) -> str:
        return f" at {self.place}" if self.place else ""


@dataclasses.dataclass(frozen=True)
class Call:
    """One activation in the program."""

    name: str
    shape: tuple[int, ...]
    context: Context


@dataclasses.dataclass(frozen=True)
class Nest:
    """An equation with activations inside, and the plan of each of its bodies."""

    eqn: Equation
    plans: list["Plan"]


Plan = Mapping[int, Call | Nest]  # by the equation's id, in the program's order


def plan(jaxpr: Jaxpr, context: Context = Context()) -> Plan:
    """The equations that are activations or hold some."""
    found: dict[int, Call | Nest] = {}
    for eqn in programs.opened(jaxpr).eqns:
        kind = programs.kind(eqn)
        if kind == marker.name:
            shape = eqn.outvars[0].aval.shape
            found[id(eqn)] = Call(eqn.params["name"], shape, context.enter(eqn))
        elif kind in _OPAQUE and eqn.outvars:
            raise NotImplementedError(
                f"diagnose cannot see into the {kind}{context.enter(eqn).where}, which "
                "may run activations. Diagnose the parts before and after it."
            )
        elif any(map(_needs_a_plan, programs.bodies(eqn))):
            inside = context.enter(eqn)
            plans = [plan(body, inside) for body in programs.bodies(eqn)]
            if kind not in (*programs.CALLS, "scan", "cond"):
                raise NotImplementedError(
                    f"diagnose cannot measure the activations inside the {kind}"
                    f"{inside.where}. {_REPAIRS.get(kind, _REPAIR)}"
                )
            found[id(eqn)] = Nest(eqn, plans)
    return found


@functools.lru_cache(maxsize=1024)  # A jitted function's jaxpr comes up in each trace.
def _needs_a_plan(jaxpr: Jaxpr) -> bool:
    kinds = (programs.kind(eqn) for eqn in programs.equations(jaxpr) if eqn.outvars)
    return any(kind == marker.name or kind in _OPAQUE for kind in kinds)


def outline(steps: Plan) -> tuple[Any, ...]:
    """The names of the activations, nested as in the program."""
    return tuple(
        step.name if isinstance(step, Call) else tuple(map(outline, step.plans))
        for step in steps.values()
    )


def _place(eqn: Equation) -> str:
    """The innermost line of the user's code, up to the call of `diagnose`."""
    for path, line in programs.frames(eqn):
        if path == os.path.join(_HERE, "model.py"):
            break
        if _is_users(path):
            return f"{path}:{line}"
    return ""


@functools.cache
def _is_users(path: str) -> bool:
    _, installed, rest = path.rpartition(f"-packages{os.sep}")
    if installed:
        return rest.split(os.sep)[0] not in _FRAMEWORKS
    return not path.startswith((os.path.dirname(_HERE) + os.sep, _STDLIB, "<frozen"))
