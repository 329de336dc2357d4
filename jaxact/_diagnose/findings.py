"""Say in plain words what is wrong with a model's layers, and what usually cures it."""

import collections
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
        kind: "non_finite", "precision", "unknown_units", "dead", "saturated",
            "dormant", "outliers" or "no_activations".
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
    """`amount` is 0 where a layer is healthy. `detail` speaks of the worst layer."""

    kind: str
    amount: Callable[[LayerReport], float]
    message: str
    cure: str | Callable[[LayerReport], str]
    detail: Callable[[LayerReport], str] = lambda layer: ""


def _dead(layer: LayerReport) -> float:
    return layer.dead if layer.dead >= 0.1 or layer.dead_experts.size else 0


def _dead_cure(layer: LayerReport) -> str:
    if layer.activation == "step":
        return (
            "Give step a surrogate, or a wider one: step(x, surrogate=jaxact.sigmoid)."
        )
    return (
        "Try a lower learning rate, a small positive bias, or a leaky or exponential "
        "variant (leaky_relu, prelu, elu, selu)."
    )


def _experts(layer: LayerReport) -> str:
    if not (dead := layer.dead_experts.tolist()):
        return ""
    names = f"expert{'s' * (len(dead) > 1)} {_ranges(dead)}"
    return f" That is every unit of {names}, on axis {layer.unit_axes[0]}."


def _saturated(layer: LayerReport) -> float:
    # A healthy rectifier is off on half its inputs, and a trained one on far more.
    off = layer.saturated >= 0.95 and not _dead(layer)
    return layer.saturated if off or layer.stats.stuck >= 0.25 else 0


def _dormant(layer: LayerReport) -> float:
    share = float((layer.stats.dormant_mask & ~layer.stats.dead_mask).mean())
    return share if share >= 0.1 else 0


def _lost(layer: LayerReport) -> float:
    share = layer.lost_slopes / (layer.examples * int(layer.stats.dead_mask.size))
    # What float32 loses is tiny, and matters only if it is much of the layer.
    return (
        share
        if share >= (0.25 if layer.dtype in ("float32", "float64") else 0.01)
        else 0
    )


def _precision_cure(layer: LayerReport) -> str:
    if layer._can_swap:
        return "Run jaxact.swap(model) in place of model, for slopes that are right."
    if layer._replacement:
        return f"Use jaxact.{layer._replacement}, whose slope is right in every dtype."
    if layer.owner == "jaxact":
        return "Its true slope overflows there, so keep its input smaller."
    return (
        "Define it with @jaxact.activation, which computes in float32, and give it a "
        "slope with jaxact.derivatives if that is not enough."
    )


def _naming(layer: LayerReport) -> str:
    return f" It is {layer.activation} in {layer.dtype}."


def _peak(layer: LayerReport) -> float:
    return max(-layer.min, layer.max)


def _outliers(layer: LayerReport) -> float:
    # These thresholds are those of Sun et al. (2024), arXiv:2402.17762.
    times = _peak(layer) / float(layer.stats.usual_size) if _peak(layer) > 100 else 0
    return times if times >= 1000 else 0


_RULES = (
    _Rule(
        "non_finite",
        lambda layer: layer.non_finite,
        "{:,} of the outputs are NaN or infinite.",
        "Look upstream of the first such layer. Try a lower learning rate, and check "
        "the data.",
    ),
    _Rule(
        "precision",
        lambda layer: layer.nan_slopes,
        "{:,} of the slopes are NaN or infinite, though the outputs are finite.",
        _precision_cure,
        _naming,
    ),
    _Rule(
        "precision",
        _lost,
        "{:.0%} of the slopes were rounded to 0, though the dtype can hold them.",
        _precision_cure,
        _naming,
    ),
    _Rule(
        "unknown_units",
        lambda layer: layer.units_guessed,
        "the dead and dormant units may be counted along the wrong axis, because "
        "nothing tells which side of the matrix product holds the weights.",
        "Pass the weights in an argument called `params` or `w`, or pass `unit_axis`.",
    ),
    _Rule(
        "dead",
        _dead,
        "{:.0%} of the units are dead: their slope is zero on every example, so no "
        "gradient reaches their weights.",
        _dead_cure,
        _experts,
    ),
    _Rule(
        "saturated",
        _saturated,
        "{:.0%} of the entries are saturated: they lie in a flat tail, where little "
        "gradient passes.",
        "Try another initializer with smaller weights, normalizing the layer's input, "
        "or a lower learning rate.",
    ),
    _Rule(
        "dormant",
        _dormant,
        "{:.0%} of the units are dormant though not dead: their output is tiny beside "
        "the rest of the layer.",
        "Reinitialize those units, or try another initializer or a lower learning "
        "rate.",
    ),
    _Rule(
        "outliers",
        _outliers,
        "{:,.0f} times the usual size is reached by a few outputs.",
        "Such outliers overflow float16 and float8, and make quantization coarse. Keep "
        "these layers in bfloat16 or float32, or scale each channel or token apart.",
        lambda layer: f" The peak is {_peak(layer):,.0f}.",
    ),
)
_NO_ACTIVATIONS = Finding(
    "no_activations",
    (),
    "The model ran no activation, so nothing was checked.",
    "Pass the function that runs the layers, and its data as an argument.",
)
_MORE_EXAMPLES = "Diagnose more and varied examples, and merge the reports."


def find(layers: Sequence[LayerReport]) -> tuple[Finding, ...]:
    """One finding for each rule that some layers break in the same way."""
    if not layers:
        return (_NO_ACTIVATIONS,)
    findings = []
    for rule in _RULES:
        groups: dict[tuple[str, str], dict[int, LayerReport]]
        groups = collections.defaultdict(dict)
        for n, layer in enumerate(layers):
            if rule.amount(layer):
                detail = "" if rule.kind == "outliers" else rule.detail(layer)
                groups[_cure(rule, layer), detail][n] = layer
        findings += [_finding(rule, hit, cure) for (cure, _), hit in groups.items()]
    return tuple(findings)


def _cure(rule: _Rule, layer: LayerReport) -> str:
    # Only a claim about a unit on every example needs many of them.
    if rule.kind in ("dead", "dormant") and layer.independent_examples < _FEW_EXAMPLES:
        return _MORE_EXAMPLES
    return rule.cure if isinstance(rule.cure, str) else rule.cure(layer)


def _finding(rule: _Rule, hit: dict[int, LayerReport], cure: str) -> Finding:
    worst = max(hit.values(), key=rule.amount)
    subject = "Layer {}: " if len(hit) == 1 else "Layers {}: "
    subject += "up to " * (len(hit) > 1 and rule.message.startswith("{"))
    text = rule.message
    if cure == _MORE_EXAMPLES:
        fewest = min(hit.values(), key=lambda layer: layer.independent_examples)
        text = (
            f"{{:.0%}} of the units look {rule.kind}, but only "
            f"{fewest.independent_examples} examples are too few to tell."
        )
        if fewest.independent_examples < fewest.examples:
            text += " The pixels of one image are not independent examples."
    message = subject.format(_ranges([v._number for v in hit.values()])) + text.format(
        rule.amount(worst)
    )
    return Finding(rule.kind, tuple(hit), message + rule.detail(worst), cure)


def _ranges(numbers: list[int]) -> str:
    """Such as `0, 2-5`."""
    groups = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in group] for _, group in groups)
    return ", ".join(f"{r[0]}-{r[-1]}" if r[1:] else f"{r[0]}" for r in runs)
