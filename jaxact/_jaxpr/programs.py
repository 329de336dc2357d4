"""Trace, read and evaluate jaxprs, in the same way on every supported release."""

import contextlib
import functools
import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax.extend import core, source_info_util

from jaxact._jaxpr.state import unmeshed

# Closed or not: JAX 0.12 made the two one class.
Jaxpr = Any
Equation = Any
Rule = Callable[[Equation, list[Any]], Sequence[Any]]
T = TypeVar("T")

# Primitives that run their one body once, on their own operands.
CUSTOM = {"custom_jvp_call", "custom_vjp_call"}
CALLS = {"jit", "remat2", "closed_call", "eval_jaxpr", "jaxact_loop", *CUSTOM}
# An operation with rules of its own, which JAX writes out only when it compiles.
HIGH = "call_hi_primitive"
_EXPANSIONS: weakref.WeakKeyDictionary[Any, Jaxpr] = weakref.WeakKeyDictionary()


def trace(fn: Callable[..., Any], *args: Any) -> Jaxpr:
    """What `fn` computes now, with JAX's high-level operations written out."""
    # A new function each time, or JAX would answer from its cache.
    high = jax.make_jaxpr(lambda *args: fn(*args))(*args)
    if not opened(high).is_high:
        return high

    def every_result(operands: list[Any]) -> tuple[list[Any], list[Any]]:
        """JAX would drop an equation whose result is not used."""
        results: list[Any] = []

        def keep(eqn: Equation, inputs: list[Any]) -> list[Any]:
            results.append(bind(eqn, inputs))
            return list(results[-1])

        return evaluate(high, operands, keep), results

    low = (
        jax.jit(every_result).trace([*high.consts, *jax.tree.leaves(args)]).lojax.jaxpr
    )
    fixed, count = [*constants(low), *high.consts], len(opened(high).outvars)
    return jax.make_jaxpr(lambda *a: evaluate(low, fixed + jax.tree.leaves(a))[:count])(
        *args
    )


def hoisted(fn: Callable[..., Any], *args: Any) -> tuple[Jaxpr, list[Any]]:
    """A jaxpr with no constants. Its operands are what `fn` closes over, and `args`."""
    jaxpr = jax.make_jaxpr(fn)(*args)
    operands = [*jaxpr.consts, *args]
    if jaxpr.consts:  # Kept, a tracer among them would outlive its trace.
        jaxpr = jax.make_jaxpr(functools.partial(evaluate, jaxpr))(operands)
    return jaxpr, operands


def opened(jaxpr: Jaxpr) -> Jaxpr:
    return getattr(jaxpr, "jaxpr", jaxpr)


def constants(jaxpr: Jaxpr) -> Sequence[Any]:
    return getattr(jaxpr, "consts", ())


def is_jaxpr(value: object) -> bool:
    return isinstance(opened(value), core.Jaxpr)


def is_literal(atom: object) -> bool:
    return isinstance(atom, core.Literal)


def operand_types(jaxpr: Jaxpr) -> list[Any]:
    """The types of a jaxpr's constants and inputs."""
    return [v.aval for v in (*opened(jaxpr).constvars, *opened(jaxpr).invars)]


def is_mutable(operand_type: Any) -> bool:
    return isinstance(operand_type, jax.ref.AbstractRef)


def kind(eqn: Equation) -> str:
    """The name of an equation's primitive."""
    return str(eqn.primitive.name)


def bodies(eqn: Equation) -> list[Jaxpr]:
    """The jaxprs that an equation holds."""
    if kind(eqn) == HIGH:
        return _expansion(eqn)
    return [
        item
        for value in eqn.params.values()
        for item in (value if isinstance(value, tuple) else (value,))
        if is_jaxpr(item)
    ]


def _expansion(eqn: Equation) -> list[Jaxpr]:
    """What a high-level operation computes, unless it takes more than plain arrays."""
    if any(atom.aval.is_high for atom in (*eqn.invars, *eqn.outvars)):
        return []
    if (operation := eqn.params["_prim"]) not in _EXPANSIONS:
        expand = functools.partial(eqn.primitive.to_lojax, **eqn.params)
        with eqn.ctx.manager:
            traced = jax.make_jaxpr(expand)(*(atom.aval for atom in eqn.invars))
        _EXPANSIONS[operation] = traced
    return [_EXPANSIONS[operation]]


def is_call(eqn: Equation) -> bool:
    return kind(eqn) in CALLS or kind(eqn) == HIGH


def jax_function(eqn: Equation) -> str:
    """The name of the function that an equation calls, if that is one of JAX's own."""
    # Its derivatives keep its name, but not the names of its arguments.
    if kind(eqn) != "jit" or not (info := opened(*bodies(eqn)).debug_info).arg_names:
        return ""
    name, _, path = info.func_src_info.partition(" at ")
    return name if path.startswith(os.path.dirname(jax.__file__) + os.sep) else ""


def equations(jaxpr: Jaxpr) -> Iterator[Equation]:
    """Every equation, at any depth."""
    for eqn in opened(jaxpr).eqns:
        yield eqn
        for body in bodies(eqn):
            yield from equations(body)


def bind(eqn: Equation, operands: Sequence[Any]) -> list[Any]:
    """Evaluate one equation."""
    result = eqn.primitive.bind(*operands, **eqn.primitive.get_bind_params(eqn.params))
    return list(result) if eqn.primitive.multiple_results else [result]


@contextlib.contextmanager
def as_traced(eqn: Equation) -> Iterator[None]:
    """With the names, the traceback and the mesh that an equation was traced under."""
    names = source_info_util.current_name_stack() + eqn.source_info.name_stack
    source = source_info_util.user_context(eqn.source_info.traceback, name_stack=names)
    with source, eqn.ctx.manager:
        yield


def evaluate(jaxpr: Jaxpr, operands: Sequence[Any], rule: Rule = bind) -> list[Any]:
    """Apply `rule` to each equation. The operands begin with the jaxpr's constants."""
    jaxpr = opened(jaxpr)
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], operands, strict=True))

    def read(atoms: Sequence[Any]) -> list[Any]:
        return [atom.val if is_literal(atom) else values[atom] for atom in atoms]

    for eqn in jaxpr.eqns:
        with as_traced(eqn):
            outputs = rule(eqn, read(eqn.invars))
        values.update(zip(eqn.outvars, outputs, strict=True))
    return read(jaxpr.outvars)


def inlining(rule: Rule = bind) -> Rule:
    """`rule`, with each call replaced by its body. Custom derivatives are lost."""

    def inline(eqn: Equation, operands: list[Any]) -> Sequence[Any]:
        if not is_call(eqn):
            return rule(eqn, operands)
        (body,) = bodies(eqn)
        return evaluate(body, [*constants(body), *operands], inline)

    return inline


def bind_unsharded(eqn: Equation, operands: list[Any]) -> list[Any]:
    """`bind` on one device, for an equation that was traced under a mesh."""
    if kind(eqn) in ("pvary", "reshard", "sharding_constraint"):
        return operands
    cleared = {
        name: None for name in ("sharding", "out_sharding") if name in eqn.params
    }
    with unmeshed():
        return bind(eqn.replace(params=eqn.params | cleared), operands)


def reads_outside_state(jaxpr: Jaxpr) -> bool:
    """Whether its result may depend on a mutable array or on a call to the host."""
    mutable = any(map(is_mutable, operand_types(jaxpr)))
    return mutable or any("callback" in kind(eqn) for eqn in equations(jaxpr))


def narrowest_float(jaxpr: Jaxpr) -> Any:
    """The least precise float type that any array of float64 is rounded to."""
    found = [
        eqn.outvars[0].aval.dtype
        for eqn in equations(jaxpr)
        if kind(eqn) == "convert_element_type"
        and eqn.invars[0].aval.dtype == "float64"
        and eqn.invars[0].aval.size > 1
    ]
    floats = [dtype for dtype in found if jnp.issubdtype(dtype, jnp.floating)]
    return max([jnp.float64, *floats], key=lambda dtype: float(jnp.finfo(dtype).eps))


class Scan(NamedTuple):
    """A scan's operands are `fixed` constants, a carry of `carried`, and the rest."""

    length: int
    reverse: bool
    fixed: int
    carried: int

    def operands(self, items: list[T]) -> tuple[list[T], list[T], list[T]]:
        """The constants, the carry and the scanned, of the scan or of its body."""
        end = self.fixed + self.carried
        return items[: self.fixed], items[self.fixed : end], items[end:]

    def results(self, items: list[T]) -> tuple[list[T], list[T]]:
        """The carry and the stacked, in the same way."""
        return items[: self.carried], items[self.carried :]


def read_scan(eqn: Equation) -> Scan:
    body = opened(*bodies(eqn))

    def unscanned(outer: Sequence[Any], inner: Sequence[Any]) -> int:
        # Read from the ranks, because the parameters differ between releases of JAX.
        return sum(
            a.aval.ndim == b.aval.ndim for a, b in zip(outer, inner, strict=True)
        )

    carried = unscanned(eqn.outvars, body.outvars)
    fixed = unscanned(eqn.invars, body.invars) - carried
    return Scan(eqn.params["length"], eqn.params["reverse"], fixed, carried)


def unrolling(eqn: Equation) -> int:
    """A scan's `unroll`."""
    return int(eqn.params["unroll"])


def while_operands(eqn: Equation, items: list[T]) -> tuple[list[T], list[T], list[T]]:
    """The constants of a while loop's test, those of its body, and its carry."""
    first = eqn.params["cond_nconsts"]
    second = first + eqn.params["body_nconsts"]
    return items[:first], items[first:second], items[second:]


class ShardMap(NamedTuple):
    """`names` are the mesh axes that it maps over."""

    mesh: Any
    names: tuple[str, ...]
    in_specs: tuple[Any, ...]
    out_specs: tuple[Any, ...]
    checked: bool

    def wrap(self, fn: Callable[..., Any], in_specs: Any, out_specs: Any) -> Any:
        """Another function, mapped over the same devices."""
        return jax.shard_map(
            fn,
            mesh=self.mesh,
            in_specs=in_specs,
            out_specs=out_specs,
            axis_names=frozenset(self.names),
            check_vma=self.checked,
        )


def read_shard_map(eqn: Equation) -> ShardMap:
    p = eqn.params
    names = tuple(n for n in p["mesh"].axis_names if n in p["newly_manual_axes"])
    return ShardMap(p["mesh"], names, p["in_specs"], p["out_specs"], p["check_vma"])


def mesh_axes(entry: Any) -> tuple[str, ...]:
    """The mesh axes in one entry of a PartitionSpec."""
    return entry if isinstance(entry, tuple) else (entry,) if entry else ()


def is_mapped(eqn: Equation) -> bool:
    return "vmap(" in str(eqn.source_info.name_stack)


def is_differentiated(eqn: Equation) -> bool:
    return "jvp(" in str(eqn.source_info.name_stack)


def scopes(eqn: Equation) -> list[str]:
    """The named scopes around an equation, without the marks that `vmap` leaves."""
    names = str(eqn.source_info.name_stack).replace("vmap(", "").replace(")", "")
    return [name for name in names.split("/") if name]


def frames(eqn: Equation) -> Iterator[tuple[str, int]]:
    """The file and line of each call that led to an equation, the innermost first."""
    if (traceback := eqn.source_info.traceback) is not None:
        for code, instruction in zip(*traceback.raw_frames(), strict=True):
            yield code.co_filename, traceback.code_addr2line(code, instruction)
