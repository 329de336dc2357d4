"""One test for each semi-public part of JAX that `jaxact._jaxpr` leans on.

If one fails on a new release, that is the package to mend.
"""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas as pl
from jax.extend import core
from jax.interpreters import batching

from jaxact._jaxpr import calls, primitives, programs, state
from jaxact._jaxpr.elementwise import ELEMENTWISE
from jaxact._jaxpr.fingerprint import fingerprint
from jaxact._jaxpr.flat import Values, flatten, follow
from jaxact._jaxpr.places import line
from jaxact._jaxpr.rules import with_lines

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def kinds(jaxpr):
    return [programs.kind(eqn) for eqn in programs.equations(jaxpr)]


def flat(fn, rule=programs.bind):
    jaxpr = programs.trace(fn, X)
    return lambda x: programs.evaluate(
        jaxpr, [*jaxpr.consts, x], programs.inlining(rule)
    )[0]


def test_every_kind_of_call_is_known_and_can_be_inlined():
    with_vjp = jax.custom_vjp(lambda x: lax.sin(x))
    with_vjp.defvjp(lambda x: (x, None), lambda _, g: (g,))
    with_jvp = jax.custom_jvp(lambda x: with_vjp(x))
    with_jvp.defjvps(lambda t, *_: t)
    inlined = flat(jax.jit(jax.checkpoint(lambda x: with_jvp(x) * X)))
    assert kinds(jax.make_jaxpr(inlined)(X)) == ["sin", "mul"]
    np.testing.assert_allclose(inlined(X), np.sin(X) * X, 1e-6)


def test_every_elementwise_primitive_is_listed():
    def batching_rule(primitive):
        rule = batching.fancy_primitive_batchers.get(primitive)
        return getattr(rule, "func", None)

    # JAX batches all of them by two rules, those of `sin` and of `add`.
    rules = batching_rule(lax.sin_p), batching_rule(lax.add_p)
    exported = [*vars(lax).values(), *vars(core.primitives).values()]
    found = {
        p.name
        for p in exported
        if isinstance(p, core.Primitive) and batching_rule(p) in rules
    }
    random = {name for name in found if name.startswith(("random_", "threefry"))}
    assert {"erf", "max"} < found
    assert found - random - ELEMENTWISE == {"complex", "conj", "imag", "real"}


def test_a_high_level_operation_is_written_out():
    def root(x):
        return lax.custom_root(lambda v: v, x, lambda f, x: lax.cos(x), lambda _, y: y)

    assert "cos" in kinds(programs.trace(root, X))


def test_a_backward_function_keeps_its_own_lines():
    def backward(_, g):
        return (jnp.cos(g),)

    fn = jax.custom_vjp(lambda x: x)
    fn.defvjp(lambda x: (x, None), backward)
    jaxpr = programs.trace(lambda x: jax.vjp(with_lines(fn), x)[1](x), X)
    (eqn,) = (e for e in programs.equations(jaxpr) if programs.kind(e) == "cos")
    assert line([eqn]) == (__file__, backward.__code__.co_firstlineno + 1)


def test_a_trace_under_a_mesh_runs_without_one():
    mesh = jax.make_mesh((2,), ("a",), (jax.sharding.AxisType.Explicit,))
    with jax.set_mesh(mesh):
        jaxpr = programs.trace(
            lambda x: jnp.where(x > 1, x, 7), jax.device_put(X, jax.P("a"))
        )
        rule = programs.inlining(programs.bind_unsharded)
        with state.untraced():
            (y,) = programs.evaluate(jaxpr, [X], rule)
    np.testing.assert_array_equal(y, np.where(X > 1, X, 7))


def test_a_scan_is_read():
    def scanned(fixed, xs):
        return lax.scan(
            lambda c, x: ((c[0] + x * fixed, c[1] * 2), x),
            (fixed, 1.0),
            xs,
            reverse=True,
        )

    (eqn,) = programs.opened(programs.trace(scanned, X[0], X)).eqns
    assert programs.read_scan(eqn) == (2, True, 1, 2)


def test_a_while_loop_is_read():
    def looped(limit, step, x):
        return lax.while_loop(lambda v: v < limit, lambda v: v + step, x)

    jaxpr = programs.opened(programs.trace(looped, 9.0, 2.0, 0.0))
    parts = programs.while_operands(jaxpr.eqns[-1], list(jaxpr.eqns[-1].invars))
    assert parts == tuple([v] for v in jaxpr.invars)


def test_calls_are_told_apart():
    def sort(fn):
        (eqn,) = programs.opened(jax.make_jaxpr(fn)(X)).eqns
        assert "cos" in kinds(*programs.bodies(eqn))
        return calls.is_plain(eqn), calls.is_checkpoint(eqn), calls.has_rule(eqn)

    def root(x):
        return lax.custom_root(lambda v: v, x, lambda f, x: lax.cos(x), lambda _, y: y)

    placed = jax.NamedSharding(jax.sharding.Mesh(jax.devices()[:1], "a"), jax.P())
    assert sort(jax.jit(lax.cos)) == (True, False, False)
    assert sort(jax.jit(lax.cos, out_shardings=placed)) == (False, False, False)
    assert sort(jax.checkpoint(lax.cos)) == (False, True, False)
    assert sort(root) == (False, False, True)


def test_what_a_program_only_passes_on_is_seen():
    def passing(a, b, xs):
        return lax.scan(jax.checkpoint(lambda c, x: ((c[0], -c[1]), x)), (a, b), xs)

    assert calls.sources(programs.trace(jax.jit(passing), X, X, X)) == [0, None, 2]


def test_an_equation_knows_its_line_and_its_scopes():
    def model(x):
        with jax.named_scope("outer"), jax.named_scope("inner"):
            return lax.sin(x)

    (eqn,) = programs.opened(programs.trace(jax.vmap(model), X)).eqns
    assert programs.scopes(eqn) == ["outer", "inner"]
    assert (__file__, inspect.getsourcelines(model)[1] + 2) in programs.frames(eqn)


def test_state_outside_a_program_is_seen():
    ref = jax.new_ref(1.0)

    def through_host(x):
        return jax.pure_callback(np.sin, x, x)

    for fn, reads in (
        (lambda x: x * ref[...], True),
        (through_host, True),
        (jnp.sin, False),
    ):
        assert programs.reads_outside_state(programs.trace(fn, X)) == reads


def test_a_narrowing_is_seen(x64):
    x = X.astype(float)
    assert programs.narrowest_float(programs.trace(jnp.sin, x)) == np.float64
    narrowed = jax.jit(lambda x: x.astype("bfloat16"))
    assert programs.narrowest_float(programs.trace(narrowed, x)) == jnp.bfloat16


def test_fingerprints_compare_by_content():
    def of(scale, table):
        return fingerprint(
            programs.trace(jax.jit(lambda x: jax.nn.relu(x * scale) + table), X)
        )

    assert of(2.0, X) == of(2.0, X.copy())
    assert of(3.0, X) != of(2.0, X) != of(2.0, X + 1)


def test_whether_a_checkpoint_survives_a_forward_derivative():
    jaxpr = jax.make_jaxpr(lambda x: jax.jvp(jax.checkpoint(lax.sin), (x,), (x,)))(X)
    assert ("remat2" in kinds(jaxpr)) == state.checkpoints_survive_jvp()


@pytest.mark.parametrize("grid", [(), (1,)])
def test_a_pallas_kernel_is_noticed(grid):
    seen = []

    def kernel(x, y):
        seen.append(state.in_pallas_kernel())
        y[...] = x[...]

    result = jax.ShapeDtypeStruct(X.shape, X.dtype)
    jax.eval_shape(pl.pallas_call(kernel, result, grid=grid, interpret=True), X)
    assert (seen, state.in_pallas_kernel()) == ([True], False)


def test_a_cast_of_our_own_is_compiled_batched_and_transposed():
    cast = primitives.cast_primitive(lambda x, dtype: 2 * x.astype(dtype))

    @jax.jit
    def both(x):
        y, pull_back = jax.vjp(jax.vmap(lambda x: cast(x, np.dtype("float16"))), x)
        return y, pull_back(y)[0]

    np.testing.assert_array_equal(both(X), [2 * X, 4 * X])


def test_a_selection_of_our_own_keeps_its_fill_when_transposed():
    select = primitives.selection_primitive(-0.0)
    gradient = jax.jit(jax.grad(lambda x: jax.vmap(select)(X > 2, x).sum()))(X)
    np.testing.assert_array_equal(gradient, X > 2)
    np.testing.assert_array_equal(np.signbit(gradient), X <= 2)


def test_a_marker_gets_the_mapped_axis_first_and_reports_a_derivative():
    marker = primitives.marker_primitive(lambda name: pytest.fail(name))
    mark = jax.vmap(lambda x: marker.bind(x, X[:1, 0], name="seen"), 1)
    eqn = programs.opened(programs.trace(mark, X)).eqns[-1]
    assert [atom.aval.shape for atom in eqn.invars] == [(3, 2), (1, 1)]
    np.testing.assert_array_equal(jax.jit(mark)(X), X.T)
    with pytest.raises(pytest.fail.Exception, match="seen"):
        jax.jvp(mark, (X,), (X,))


def test_a_shard_map_is_read_and_rebuilt():
    mesh = jax.make_mesh((2, 2), ("a", "b"), (jax.sharding.AxisType.Auto,) * 2)
    spec = jax.P("a")
    mapped = jax.shard_map(
        jnp.flip, mesh=mesh, in_specs=spec, out_specs=spec, axis_names={"a"}
    )
    (eqn,) = programs.opened(programs.trace(mapped, X)).eqns
    read = programs.read_shard_map(eqn)
    assert read[1:] == (("a",), (spec,), (spec,), True)
    np.testing.assert_array_equal(
        jax.jit(read.wrap(jnp.flip, spec, spec))(X), X[:, ::-1]
    )


def test_an_equation_tells_the_transformations_around_it():
    def marks(fn):
        eqn = programs.opened(programs.trace(fn, X)).eqns[0]
        return programs.is_mapped(eqn), programs.is_differentiated(eqn)

    assert marks(jnp.sin) == (False, False)
    assert marks(jax.vmap(jnp.sin)) == (True, False)
    assert marks(jax.grad(lambda x: jnp.sin(x).sum())) == (False, True)


def test_a_flat_program_has_no_calls_and_remembers_its_paths():
    jaxpr = programs.trace(jax.jit(lambda x: jax.checkpoint(jnp.sin)(x) * X), X)
    program = flatten(jaxpr, lambda eqn: False)
    assert [op.kind for op in program.ops] == ["sin", "mul"]
    values = Values(zip(program.inputs, [*jaxpr.consts, X], strict=True))
    for op in program.ops:
        assert [*follow(jaxpr, op.path)][-1] is op.eqn
        values.run(op)
    np.testing.assert_allclose(values[program.outputs[0]], np.sin(X) * X, rtol=1e-6)


def test_a_call_of_jax_s_own_is_told_from_a_user_s_of_the_same_name():
    @jax.jit
    def hypot(a, b):
        return a + b

    eqns = programs.trace(lambda x: hypot(jnp.hypot(x, x), x), X).eqns
    assert [programs.jax_function(eqn) for eqn in eqns] == ["hypot", ""]


def test_the_derivative_of_a_function_of_jax_s_does_not_pass_for_it():
    slope = jax.grad(lambda x: jnp.hypot(x, 2.0).sum())
    eqns = [*programs.equations(programs.trace(slope, X))]
    assert "hypot" in [eqn.params.get("name") for eqn in eqns]
    assert "hypot" not in map(programs.jax_function, eqns)
