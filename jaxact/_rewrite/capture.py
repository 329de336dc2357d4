"""Return the inputs and outputs of a model's activations."""

import collections
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxact._jaxpr import places
from jaxact._rewrite.keys import check_keys, choose
from jaxact._rewrite.layers import Layer, Survey
from jaxact._rewrite.model import Transformed
from jaxact._rewrite.rewriter import Edit, Frame, Rewriter
from jaxact._rewrite.stacks import Stacking


class Captured(NamedTuple):
    """One layer's arrays. In a scan over time, their first axis counts the steps.

    Attributes:
        x: The activation's input; for a gated unit, the gate.
        y: Its output; for a gated unit, the product.
        ran: False if it stands in a branch that was not taken. Then `x` and `y` are 0.
    """

    x: Array
    y: Array
    ran: Array


class Capturing(Transformed):
    """What `capture` returns. Call it as you would the model."""

    tool = "capture"

    def __init__(self, model: Callable[..., Any], keys: Sequence[str]) -> None:
        super().__init__(model)
        self._keys = keys

    def __call__(self, /, *args: Any, **kwargs: Any) -> tuple[Any, dict[str, Captured]]:
        return self._call(args, kwargs)

    def _run(self, survey: Survey, operands: list[Any], mask: Any) -> tuple[Any, Any]:
        rows = [*choose("capture", survey, self._keys)] if self._keys else survey.rows
        for key, layer, _ in rows:
            for loop in (op for op in layer.nests if op.kind == "while"):
                raise NotImplementedError(
                    f"capture: {key} is inside the while loop"
                    f"{places.at(survey.nested(loop.path))}, whose number of steps is "
                    "not known. Use lax.scan or jaxact.monitor, or select other layers."
                )
        layers = dict.fromkeys(row.layer for row in rows)
        edits = {layer.last: _edit(layer) for layer in layers}
        outputs, notes = Rewriter(survey.flat, edits).run(operands)
        whole = {v: _arranged(survey, v, notes[v.last.path]) for v in layers}
        # Unlike a dict, this keeps its order under jit.
        return outputs, collections.OrderedDict(
            (key, Captured(*(v[iteration] if iteration else v for v in whole[layer])))
            for key, layer, iteration in rows
        )


def capture(model: Callable[..., Any], /, *layers: str) -> Capturing:
    """A function that returns the model's result, and the arrays of its activations.

    Those are a dict with a `Captured` for each layer, under keys such as "0_relu".
    Gradients flow through them.

    Args:
        model: Any function that `jax.jit` can trace, a module, or a module's method. It
            must not update its state in place.
        layers: The names, scopes or keys of the layers to capture; by default all.

    >>> def model(x):
    ...     return 2 * jax.nn.relu(x + 1)
    >>> y, layers = jaxact.capture(model)(jnp.array([-3.0, 1.0]))
    >>> print(layers["0_relu"].x, layers["0_relu"].y, y)
    [-2.  2.] [0. 2.] [0. 4.]
    """
    check_keys("capture", layers)
    return Capturing(model, layers)


def _edit(layer: Layer) -> Edit:
    def run(frame: Frame) -> Captured:
        x, y = layer.arrays(frame.values)
        return Captured(x, y, jnp.array(True))

    return Edit([layer.found.x, layer.last.outputs[0]], run)


def _arranged(survey: Survey, layer: Layer, note: Captured) -> Captured:
    stacking = Stacking(survey, layer, survey.origins[layer.source].axes)
    rank = len(layer.source.shape)
    ran = jnp.expand_dims(note.ran, range(-rank, 0))
    x, y, ran = (
        stacking.arrange(v, joins_batches=False) for v in (note.x, note.y, ran)
    )
    return Captured(x, y, ran.all(tuple(range(-rank, 0))))
