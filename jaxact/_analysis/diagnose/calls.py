"""Find the activations in a jaxpr, and refuse what would hide one."""

import dataclasses
import functools
import os
import sysconfig
from collections.abc import Mapping
from typing import Any

from jax.extend.core import primitives

from jaxact._activations import RECORDS
from jaxact._analysis.diagnose.jaxprs import Equation, Jaxpr, bodies, opened
from jaxact._core.registry import Record
from jaxact._core.wiring import PREFIX

# Of the random functions, only rrelu has units that a slope says anything about.
_MEASURED = {
    PREFIX + record.name: record
    for record in RECORDS
    if record.kind in ("elementwise", "gated") or record.name == "rrelu"
}
_REGISTERED = {PREFIX + record.name for record in RECORDS}
_SURROGATE = PREFIX + "step"
# These run their one body once, on their own operands.
INLINE = (
    primitives.jit_p,
    primitives.remat_p,
    primitives.closed_call_p,
    primitives.custom_jvp_call_p,
    primitives.custom_vjp_call_p,
)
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
    names: str = ""  # JAX's name stack: scopes, and transformations such as vmap(…).

    def enter(self, eqn: Equation) -> "Context":
        names = "/".join(filter(None, (self.names, str(eqn.source_info.name_stack))))
        return Context(_place(eqn) or self.place, names)

    @property
    def where(self) -> str:
        return f" at {self.place}" if self.place else ""

    @property
    def batched(self) -> bool:
        return "vmap(" in self.names

    @property
    def scope(self) -> str:
        """The named scopes alone, such as Linen's module path."""
        names = self.names.replace("vmap(", "").replace(")", "").split("/")
        return "/".join(name for name in names if name and name != _SURROGATE)


@dataclasses.dataclass(frozen=True)
class Call:
    """One activation in the program."""

    eqn: Equation
    record: Record
    context: Context

    @property
    def has_surrogate(self) -> bool:
        return self.eqn.primitive is primitives.remat_p

    @property
    def operand_names(self) -> tuple[str, ...]:
        """The argument that each operand was passed as, unless there is a surrogate."""
        return tuple(opened(*bodies(self.eqn)).debug_info.arg_names)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.eqn.outvars[0].aval.shape)


@dataclasses.dataclass(frozen=True)
class Nest:
    """An equation with activations inside, and the plan of each of its bodies."""

    eqn: Equation
    plans: list["Plan"]


Plan = Mapping[int, Call | Nest]  # by the equation's index


def plan(jaxpr: Jaxpr, context: Context = Context()) -> Plan:
    """The equations that are activations or hold some."""
    found: dict[int, Call | Nest] = {}
    for index, eqn in enumerate(opened(jaxpr).eqns):
        kind, name = eqn.primitive.name, _name(eqn)
        if name in _MEASURED:
            found[index] = _call(eqn, _MEASURED[name], context.enter(eqn))
        elif kind in _OPAQUE and eqn.outvars:
            raise NotImplementedError(
                f"diagnose cannot see into the {kind}{context.enter(eqn).where}, which "
                "may run activations. Diagnose the parts before and after it."
            )
        elif name not in _REGISTERED and (inner := bodies(eqn)):
            inside = context.enter(eqn)
            plans = [plan(body, inside) for body in inner]
            if not any(plans):
                continue
            if eqn.primitive not in (*INLINE, primitives.scan_p, primitives.cond_p):
                raise NotImplementedError(
                    f"diagnose cannot measure the activations inside the {kind}"
                    f"{inside.where}. {_REPAIRS.get(kind, _REPAIR)}"
                )
            found[index] = Nest(eqn, plans)
    return found


def outline(steps: Plan) -> tuple[Any, ...]:
    """The names of the activations, nested as in the program."""
    return tuple(
        step.record.name if isinstance(step, Call) else tuple(map(outline, step.plans))
        for step in steps.values()
    )


def _name(eqn: Equation) -> str:
    if eqn.primitive is primitives.jit_p:
        return str(eqn.params["name"])
    if eqn.primitive is primitives.remat_p:
        return _SURROGATE if _SURROGATE in str(eqn.source_info.name_stack) else ""
    return ""


def _call(eqn: Equation, record: Record, context: Context) -> Call:
    # An activation's derivatives carry its name, with other operands.
    if "jvp(" in context.names or "transpose(" in context.names:
        raise NotImplementedError(
            f"diagnose cannot measure {record.name}{context.where}, because the model "
            "differentiates through it. Diagnose the forward pass alone, or call "
            "jaxact.activation_stats inside the training step."
        )
    return Call(eqn, record, context)


def _place(eqn: Equation) -> str:
    """The innermost line of the user's code, up to the call of `diagnose`."""
    if (traceback := eqn.source_info.traceback) is None:
        return ""
    for code, instruction in zip(*traceback.raw_frames(), strict=True):
        if code.co_filename.startswith(_HERE):
            break
        if _is_users(code.co_filename):
            return f"{code.co_filename}:{traceback.code_addr2line(code, instruction)}"
    return ""


@functools.cache
def _is_users(path: str) -> bool:
    _, installed, rest = path.rpartition(f"-packages{os.sep}")
    if installed:
        return rest.split(os.sep)[0] not in _FRAMEWORKS
    package = os.path.dirname(os.path.dirname(_HERE)) + os.sep
    return not path.startswith((package, _STDLIB, "<frozen"))
