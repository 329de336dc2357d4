"""Say in plain words what is wrong with a model's layers, and what usually cures it."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence

from jaxact._diagnose.layer import LayerReport

# Under this many examples, a healthy unit is often off on all of them by chance.
_FEW_EXAMPLES = 32


@dataclasses.dataclass(frozen=True)
class Finding:
    """One kind of trouble, in all the layers that have it.

    Attributes:
        kind: "non_finite", "dead", "saturated", "dormant" or "no_activations".
        layers: The indices of those layers in the report.
        message: What was seen.
        cure: What usually helps.
    """

    kind: str
    layers: tuple[int, ...]
    message: str
    cure: str

    def __str__(self) -> str:
        return f"{self.message} {self.cure}"


@dataclasses.dataclass(frozen=True)
class _Rule:
    kind: str  # It is the layer's field too.
    applies: Callable[[LayerReport], bool]
    message: str
    cure: str


def _is_dead(layer: LayerReport) -> bool:
    return layer.dead >= 0.1


def _is_saturated(layer: LayerReport) -> bool:
    # A healthy rectifier is off on half its inputs, and a trained one on far more.
    stuck = layer.saturated - layer.stats.zeros >= 0.25
    return bool(stuck or (layer.saturated >= 0.95 and not _is_dead(layer)))


_RULES = (
    _Rule(
        "non_finite",
        lambda layer: layer.non_finite > 0,
        "{} of the outputs are NaN or infinite.",
        "Look upstream of the first such layer. Try a lower learning rate, and check "
        "the data.",
    ),
    _Rule(
        "dead",
        lambda layer: _is_dead(layer) and layer.activation != "step",
        "{} of the units are dead: their slope is zero on every example, so no "
        "gradient reaches their weights.",
        "Try a lower learning rate, a small positive bias, or a leaky or exponential "
        "variant (leaky_relu, prelu, elu, selu).",
    ),
    _Rule(
        "dead",
        lambda layer: _is_dead(layer) and layer.activation == "step",
        "{} of the step units are dead: no gradient passes them.",
        "Give step a surrogate, or a wider one: step(x, surrogate=jaxact.sigmoid).",
    ),
    _Rule(
        "saturated",
        _is_saturated,
        "{} of the entries are saturated: they lie in a flat tail, where little "
        "gradient passes.",
        "Try another initializer with smaller weights, normalizing the layer's input, "
        "or a lower learning rate.",
    ),
    _Rule(
        "dormant",
        lambda layer: (layer.stats.dormant_mask & ~layer.stats.dead_mask).mean() >= 0.1,
        "{} of the units are dormant: their output is tiny beside the rest of the "
        "layer.",
        "Reinitialize those units, or try another initializer or a lower learning "
        "rate.",
    ),
)
_NO_ACTIVATIONS = Finding(
    "no_activations",
    (),
    "The model ran no jaxact activation, so nothing was checked.",
    "diagnose sees jaxact's elementwise and gated functions only: replace jax.nn.relu "
    "with jaxact.relu, and so on.",
)


def find(layers: Sequence[LayerReport]) -> tuple[Finding, ...]:
    """One finding for each rule that some layer breaks."""
    if not layers:
        return (_NO_ACTIVATIONS,)
    findings = []
    for rule in _RULES:
        hit = {n: layer for n, layer in enumerate(layers) if rule.applies(layer)}
        if not hit:
            continue
        worst = max(getattr(layer, rule.kind) for layer in hit.values())
        amount = f"{worst:,}" if isinstance(worst, int) else f"{worst:.0%}"
        subject = "Layer {}: " if len(hit) == 1 else "Layers {}: up to "
        message = subject.format(_ranges([*hit])) + rule.message.format(amount)
        examples = min(layer.examples for layer in hit.values())
        if rule.kind != "non_finite" and examples < _FEW_EXAMPLES:
            message += (
                f" With only {examples} per unit, merge more examples to be sure."
            )
        findings.append(Finding(rule.kind, tuple(hit), message, rule.cure))
    return tuple(findings)


def _ranges(numbers: list[int]) -> str:
    """Such as `0, 2-5`."""
    groups = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in group] for _, group in groups)
    return ", ".join(f"{r[0]}-{r[-1]}" if r[1:] else f"{r[0]}" for r in runs)
