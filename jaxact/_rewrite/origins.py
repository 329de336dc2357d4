"""Follow a program forwards, to tell data from weights and units from examples."""

import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import replace

from jaxact._jaxpr import programs
from jaxact._jaxpr.flat import Flat, Op, Value
from jaxact._rewrite import axes as ax
from jaxact._rewrite import operations as ops
from jaxact._rewrite.axes import Axes, Axis, Counts
from jaxact._rewrite.hints import UNKNOWN
from jaxact._rewrite.weights import Origin, merged, weights_side


class Origins(dict[Value, Origin]):
    """The origin of every value in a program, and the weights of each product."""

    def __init__(self) -> None:
        self.weights: dict[Op, Value] = {}
        self.makers: dict[Value, Op] = {}
        self.main_operands: dict[Op, list[Value]] = {}
        self.shifts: dict[Value, tuple[int, ...]] = {}  # The shape of what is added.

    def __missing__(self, value: Value) -> Origin:
        arrays = frozenset([value] if math.prod(value.shape) > 1 else [])
        return self.setdefault(value, Origin(ax.fresh(value.shape), arrays))

    def size(self, value: Value) -> int:
        """How many entries it has that are no mere broadcast."""
        return math.prod(itertools.compress(value.shape, self[value].axes))

    def mains(self, op: Op) -> list[Value]:
        """The operands that an operation acts on. The others are its parameters."""

        def rank(value: Value) -> tuple[int, bool, bool]:
            return self.size(value), self[value].is_data, not self[value].is_blank

        if op not in self.main_operands:
            if op.kind == ops.MARKER or ops.is_polynomial(op.eqn):
                self.main_operands[op] = op.inputs[1:2]
            else:
                ranks = {value: rank(value) for value in op.inputs}
                top = max(ranks.values(), default=None)
                self.main_operands[op] = [v for v in op.inputs if ranks[v] == top]
        return self.main_operands[op]

    def is_linear(self, op: Op) -> bool:
        """Whether an elementwise operation is linear in its main operands."""
        mains = self.mains(op)
        places = [n for n, value in enumerate(op.inputs) if value in mains]
        if op.kind == "select_n":
            return 0 not in places
        scales = places == [0] or (places == [1] and op.kind == "mul")
        return op.kind in ops.LINEAR or (op.kind in ("mul", "div") and scales)

    def follow(self, flat: Flat, inputs: Sequence[Origin]) -> list[Origin]:
        """Record the origins in `flat`, and return those of its outputs."""
        self.update(zip(flat.inputs, inputs, strict=True))
        for a, b in (op.inputs for op in flat.ops if op.kind == "add"):
            self.shifts |= {a: b.shape, b: a.shape}
        for op in flat.ops:
            if op.kind in ops.PRODUCTS:
                outputs = [self._product(op)]
            elif op.kind == "select_n":
                outputs = [self._select(op)]
            elif op.bodies and op.kind in _NESTS:
                outputs = _NESTS[op.kind](self, op)
            elif op.bodies and programs.is_call(op.eqn):
                outputs = self.follow(op.bodies[0], [self[v] for v in op.inputs])
            else:
                for body in op.bodies:
                    self.follow(body, [self._unknown(op, v) for v in body.inputs])
                outputs = [self._plain(op, value) for value in op.outputs]
            self.update(zip(op.outputs, outputs, strict=True))
            self.makers.update(dict.fromkeys(op.outputs, op))
        return [self[value] for value in flat.outputs]

    def _select(self, op: Op) -> Origin:
        """`vmap` runs each branch of a `cond` on all the examples, between selections.

        Branch i gets `select(index == i, x, stop_gradient(x))` for each operand x, and
        the index selects among the results.
        """
        mask, x = op.inputs[0], op.inputs[-1]
        test, frozen = (self.makers.get(self._source(v)) for v in op.inputs[:2])
        is_gate = (
            frozen is not None
            and frozen.kind == "stop_gradient"
            and self._source(frozen.inputs[0]) is self._source(x)
        )
        # The selection of a `jnp.where` would stand in a call of its own.
        if is_gate and test and (test.kind, test.path[:-1]) == ("eq", op.path[:-1]):
            along = dict(zip(self[mask].axes, self[x].axes, strict=True))
            guard = test.outputs[0], tuple(map(along.get, self[test.outputs[0]].axes))
            return replace(self[x], guards=self[x].guards | {guard})
        result = self._plain(op, op.outputs[0])
        is_end = mask.dtype != bool
        return replace(result, guards=self[mask].guards) if is_end else result

    def _source(self, value: Value) -> Value:
        """The array that it repeats or transposes, or else itself."""
        maker = self.makers.get(value)
        is_view = maker is not None and maker.kind in ("broadcast_in_dim", "transpose")
        return self._source(maker.inputs[0]) if maker and is_view else value

    def _unknown(self, op: Op, value: Value) -> Origin:
        return merged([self[v] for v in op.inputs], ax.fresh(value.shape))

    def _plain(self, op: Op, value: Value) -> Origin:
        if ops.is_key(value):
            return Origin(ax.fresh(value.shape))
        # A marker has the axes of its input, and else those of its output.
        inputs = op.inputs[1::-1] if op.kind == ops.MARKER else op.inputs
        origins = [self[v] for v in inputs]
        mains = [self[v] for v in dict.fromkeys(self.mains(op))]
        if op.kind == ops.MARKER or ops.is_elementwise(op):
            entries = inputs[1:] if ops.is_polynomial(op.eqn) else inputs
            first = sorted(entries, key=lambda v: not self[v].is_data)
            axes = ax.aligned(value.shape, [(v.shape, self[v].axes) for v in first])
            linear = op.kind != ops.MARKER and self.is_linear(op)
            if op.kind in ("add", "sub"):
                axes = self._experts(op, axes)
        else:
            axes = ax.moved(op, [origin.axes for origin in origins], value.shape)
            linear = not (op.kind in ops.REDUCTIONS or ops.is_declared(op.eqn))
        result = replace(
            merged(origins, axes),
            projected=linear and len(mains) == 1 and mains[0].projected,
            pooled=op.kind in ops.REDUCTIONS or {m.pooled for m in mains} == {True},
        )
        if op.kind == "gather" and not origins[0].derived and origins[1].arrays:
            return self._lookup(op, result)
        if op.kind in ops.ACROSS_DEVICES:
            names = op.eqn.params.get("axes") or op.eqn.params["axis_name"]
            return replace(result, varies=result.varies - set(names))
        if op.kind == "reduce_scatter":
            spec = [None] * len(axes)
            spec[op.eqn.params["scatter_dimension"]] = op.eqn.params["axis_name"]
            return _sharded(result, spec)
        if op.kind == "axis_index":
            return replace(result, varies=frozenset([op.eqn.params["axis_name"]]))
        return result

    def _experts(self, op: Op, axes: Axes) -> Axes:
        """Copies of one projection are units of their own if each has its own bias."""
        for x, bias in itertools.permutations(op.inputs):
            if self[x].projected and self[bias].is_parameter and x.shape and bias.shape:
                both = zip(axes, self[x].axes, self[bias].axes, bias.shape, strict=True)
                return tuple(
                    self._units(self[bias], own) if own and n > 1 and not seen else axis
                    for axis, seen, own, n in both
                )
        return axes

    def _units(self, weights: Origin, axis: Axis | None, guessed: bool = False) -> Axis:
        scans = [along for along in weights.varies if isinstance(along, Op)]
        along = *(axis.along if axis else ()), *scans
        return Axis(Counts.UNITS, weights.module, along, age=len(self), guessed=guessed)

    def _lookup(self, op: Op, result: Origin) -> Origin:
        """A table's rows are the weights of a product with one-hot vectors."""
        table = self[op.inputs[0]]
        if not (row := op.eqn.params["dimension_numbers"].offset_dims):
            return result
        axes = tuple(
            self._units(table, axis) if n in row else axis
            for n, axis in enumerate(result.axes)
        )
        return replace(result, axes=axes, arrays=frozenset(), derived=True)

    def _product(self, op: Op) -> Origin:
        pair = [self[value] for value in op.inputs[:2]]
        rules = {"dot_general": self._dot, "ragged_dot_general": self._ragged}
        side, axes = rules.get(op.kind, self._convolution)(op, pair)
        if side is not None:
            self.weights[op] = op.inputs[side]
        return Origin(
            tuple(axis or Axis() for axis in axes),
            given=pair[0].given or pair[1].given,
            hint=min(max(pair[0].hint, pair[1].hint), UNKNOWN),
            derived=True,
            projected=side is not None,
            varies=pair[0].varies | pair[1].varies,
            guards=pair[0].guards | pair[1].guards,
        )

    def _ragged(self, op: Op, pair: list[Origin]) -> tuple[int | None, Axes]:
        examples = ax.fresh(op.outputs[0].shape[:-1])
        if len(examples) == 1:
            examples = (Axis(groups=op.inputs[2], age=len(self)),)
        self._read(pair[0].axes[-1], pair[1], -2)
        return 1, (*examples, self._units(pair[1], pair[1].axes[-1]))

    def _read(
        self, axis: Axis | None, weights: Origin, n: int, guessed: bool = False
    ) -> None:
        if axis is not None and axis.read_as is None:
            axis.read_as = self._units(weights, weights.axes[n], guessed)

    def _convolution(self, op: Op, pair: list[Origin]) -> tuple[int | None, Axes]:
        image, kernel = pair
        left, right, out = op.eqn.params["dimension_numbers"]
        self._read(image.axes[left[1]], kernel, right[1])
        batch, _, *space = (ax.without_units(image.axes[n]) for n in left)
        pixels = [
            replace(axis or Axis(), counts=Counts.PIXELS, parts=()) for axis in space
        ]
        axes = [batch, self._units(kernel, kernel.axes[right[0]]), *pixels]
        return 1, tuple(axes[out.index(n)] for n in range(len(out)))

    def _dot(self, op: Op, pair: list[Origin]) -> tuple[int | None, Axes]:
        summed, shared = op.eqn.params["dimension_numbers"]
        batch = [[pair[i].axes[n] for n in shared[i]] for i in (0, 1)]
        free = [
            [a for n, a in enumerate(pair[i].axes) if n not in (*summed[i], *shared[i])]
            for i in (0, 1)
        ]
        side, guessed = weights_side(op, pair, self.shifts.get(op.outputs[0], ()))
        if side is not None:
            weights, data = pair[side], pair[1 - side]
            for n, m in zip(summed[1 - side], summed[side], strict=True):
                self._read(data.axes[n], weights, m, guessed)
            free[side] = [self._units(weights, axis, guessed) for axis in free[side]]
            free[1 - side] = [*map(ax.without_units, free[1 - side])]
            if not weights.derived:
                batch[side] = [
                    a and self._units(weights, a, guessed) for a in batch[side]
                ]
        elif guessed:
            free = [[ax.doubted(axis) for axis in axes] for axes in free]
        return side, (*map(ax.prevailing, zip(*batch, strict=True)), *free[0], *free[1])

    def _scan(self, op: Op) -> list[Origin]:
        (body,), scan = op.bodies, programs.read_scan(op.eqn)
        fixed, carry, scanned = scan.operands([self[value] for value in op.inputs])
        rows = [replace(o, axes=o.axes[1:], varies=o.varies | {op}) for o in scanned]
        carry = _carried(op, body, scan.operands(body.inputs)[1], carry, fixed + rows)
        ends, stacked = scan.results(self.follow(body, [*fixed, *carry, *rows]))
        step = ax.without_units(ax.prevailing([o.axes[0] for o in scanned])) or Axis()
        stacked = [replace(o, axes=(step, *o.axes)) for o in stacked]
        return [replace(o, varies=o.varies - {op}) for o in (*ends, *stacked)]

    def _while(self, op: Op) -> list[Origin]:
        test, body = op.bodies
        inputs = [self[value] for value in op.inputs]
        for_test, for_body, carry = programs.while_operands(op.eqn, inputs)
        outside = frozenset().union(*(origin.guards for origin in inputs))
        carry = _carried(op, body, body.inputs[len(for_body) :], carry, for_body)
        (goes_on,) = test.outputs
        if rank := len(goes_on.shape):  # Under vmap, some examples end before others.
            carry = [
                replace(o, guards=o.guards | {(goes_on, o.axes[:rank])}) for o in carry
            ]
        self.follow(test, [*for_test, *carry])
        ends = self.follow(body, [*for_body, *carry])
        return [replace(o, varies=o.varies - {op}, guards=outside) for o in ends]

    def _cond(self, op: Op) -> list[Origin]:
        inputs = [self[value] for value in op.inputs[1:]]
        branches = zip(*(self.follow(body, inputs) for body in op.bodies), strict=True)
        return [
            merged(each, ax.aligned(v.shape, [(v.shape, o.axes) for o in each]))
            for v, each in zip(op.outputs, branches, strict=True)
        ]

    def _shard_map(self, op: Op) -> list[Origin]:
        sharding = programs.read_shard_map(op.eqn)
        pairs = zip(op.inputs, sharding.in_specs, strict=True)
        outputs = self.follow(op.bodies[0], [_sharded(self[v], s) for v, s in pairs])
        return [replace(o, varies=o.varies - set(sharding.names)) for o in outputs]


_NESTS = {
    "scan": Origins._scan,
    "while": Origins._while,
    "cond": Origins._cond,
    "shard_map": Origins._shard_map,
}


def _carried(
    loop: Op, body: Flat, carry: list[Value], starts: list[Origin], others: list[Origin]
) -> list[Origin]:
    """What holds of a loop's carry at any step, given its start and other operands."""
    found = []
    for start, before, after in zip(starts, carry, body.outputs, strict=False):
        stepped = replace(start, varies=start.varies | {loop})
        if after is before and start.axes:
            found.append(start)  # It is only passed on.
        elif not start.axes:
            found.append(stepped)  # A counter.
        else:  # After one step it may depend on anything.
            axes = tuple(ax.without_units(a) or Axis() for a in start.axes)
            whole = merged([stepped, *starts, *others], axes)
            found.append(replace(whole, derived=True))
    return found


def _sharded(origin: Origin, spec: Sequence[Hashable]) -> Origin:
    """With each axis divided among the mesh axes that a PartitionSpec gives it."""
    axes, names = [*origin.axes], [*map(programs.mesh_axes, spec)]
    for n, new in enumerate(names):
        if new:
            axis = axes[n] or Axis()
            axes[n] = replace(axis, along=tuple(dict.fromkeys((*new, *axis.along))))
    return replace(origin, axes=tuple(axes), varies=origin.varies.union(*names))
