"""Say in plain words what is wrong with a model's layers, and what usually cures it."""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Sequence

from jaxact._diagnose import stats
from jaxact._diagnose.faults import Fault
from jaxact._diagnose.layer import LayerReport

# Under this many examples, a healthy unit is often off on all of them by chance.
_FEW_EXAMPLES = 32
# Where units fire once or twice, others fire just too rarely to be seen (Chao 1984). So
# the silent ones are not settled if there is one such unit for every ten of them.
_RARE = 0.1
_MORE_EXAMPLES = "Diagnose more and varied examples, and merge the reports."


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
    """`amount` is 0 where a layer is healthy.

    Layers share a finding if their `detail` is the same. `example` speaks of the worst.
    """

    kind: str
    amount: Callable[[LayerReport], float]
    message: str
    cure: str | Callable[[LayerReport], str]
    detail: Callable[[LayerReport], str] = lambda layer: ""
    example: Callable[[LayerReport], str] = lambda layer: ""


def _dead(layer: LayerReport) -> float:
    # A quantizer's output varies, though its slope is zero by design.
    is_staircase = layer.dead == 1 and layer.activation == "formula" and layer.var > 0
    if layer.units_guessed or is_staircase:
        return 0
    return layer.dead if layer.dead >= 0.1 or layer.dead_experts.size else 0


def _doubt(layer: LayerReport) -> str:
    """Why the examples do not settle what a unit does on all of them, or ""."""
    suspects = layer.stats.dead_mask | layer.stats.dormant_mask
    seen = layer._count(stats.ALL)[suspects]  # Each expert has its own count.
    fewest = int(min(layer.independent_examples, seen.max()))
    if fewest < _FEW_EXAMPLES:
        has_pixels = layer.independent_examples < layer.examples
        pixels = " The pixels of one image are not independent examples."
        return (
            f"only {fewest} examples are too few to tell.{pixels if has_pixels else ''}"
        )
    fired = layer._count(stats.ALIVE)
    silent, rare = layer.stats.dead_mask.sum(), ((fired == 1) | (fired == 2)).sum()
    if rare > 1 and rare >= _RARE * silent:
        return (
            f"{rare:,} units fired only once or twice, so the others may be rare too."
        )
    return ""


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
    # A trained rectifier is off on almost all its inputs, but its units do fire.
    never_on = layer._count(stats.SATURATED) == layer._count(stats.ALL)
    is_settled = layer.independent_examples >= _FEW_EXAMPLES
    is_off = never_on.mean() >= 0.95 and layer.dead < 0.1 and is_settled
    return layer.saturated if is_off or layer.stats.stuck >= 0.25 else 0


def _dormant(layer: LayerReport) -> float:
    """A unit that fires rarely has a small mean output too, and is healthy."""
    idle = layer._count(stats.SATURATED) - layer._count(stats.STUCK)
    is_rare = idle > 0.9 * layer._count(stats.ALL)
    share = float((layer.stats.dormant_mask & ~layer.stats.dead_mask & ~is_rare).mean())
    return share if share >= 0.1 and not layer.units_guessed else 0


def _lost(layer: LayerReport) -> float:
    share = layer.lost_slopes / float(layer._count(stats.ALL).sum())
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
    if layer.nan_slopes and layer.dtype in ("float32", "float64"):
        return "Keep its input away from that point, as in sqrt(s + 1e-12)."
    if layer.owner == "jaxact":
        return "Its true slope overflows there, so keep its input smaller."
    return (
        "Define it with @jaxact.activation, which computes in float32, and give it a "
        "slope with jaxact.derivatives if that is not enough."
    )


def _naming(layer: LayerReport) -> str:
    return f" It is {layer.activation} in {layer.dtype}."


def _place(layer: LayerReport) -> str:
    return f" Layer {layer._number} is at {layer.place}." if layer.place else ""


def _lost_share(layer: LayerReport) -> str:
    lost, kept = (layer._count(n).sum() for n in (stats.LOST_SIZE, stats.KEPT_SIZE))
    share = 100 * lost / (lost + kept)
    return f" They are {share:.2g}% of the summed slope of layer {layer._number}."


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
        _place,
    ),
    _Rule(
        "precision",
        _lost,
        "{:.0%} of the slopes were rounded to 0, though the dtype can hold them.",
        _precision_cure,
        _naming,
        _lost_share,
    ),
    _Rule(
        "unknown_units",
        lambda layer: layer.units_guessed,
        "dead and dormant units are not judged, because the program does not settle "
        "which axis counts the units, if any does.",
        "Pass `unit_axis`, or pass the weights in a dict and the data as an array.",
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
        example=lambda layer: f" The peak is {_peak(layer):,.0f}.",
    ),
)
_NO_ACTIVATIONS = Finding(
    "no_activations",
    (),
    "The model ran no activation, so nothing was checked.",
    "Pass the function that runs the layers, and its data as an argument.",
)


def find(layers: Sequence[LayerReport], faults: Sequence[Fault]) -> tuple[Finding, ...]:
    """One finding for each rule that some layers break in the same way."""
    findings = [] if layers else [_NO_ACTIVATIONS]
    for rule in _RULES:
        groups: dict[tuple[str, str], dict[int, LayerReport]]
        groups = collections.defaultdict(dict)
        for n, layer in enumerate(layers):
            if rule.amount(layer):
                groups[_cure(rule, layer), rule.detail(layer)][n] = layer
        findings += [_finding(rule, hit, cure) for (cure, _), hit in groups.items()]
    return tuple(_with_faults(findings, faults))


def _with_faults(findings: list[Finding], faults: Sequence[Fault]) -> list[Finding]:
    """The first fault explains the non-finite layers, or is a finding by itself."""
    if not faults:
        return findings
    first = faults[0]
    if not findings or findings[0].kind != "non_finite":
        return [Finding("non_finite", (), first.message, first.cure), *findings]
    # Neither a slope nor the model's result can have spoiled a layer's output.
    for cause in (fault for fault in faults if fault.is_value and fault.path):
        message = f"{findings[0].message} {cause.message}"
        return [
            Finding("non_finite", findings[0].layers, message, cause.cure),
            *findings[1:],
        ]
    return findings


def _cure(rule: _Rule, layer: LayerReport) -> str:
    # Only a claim about a unit on every example needs many of them.
    if rule.kind in ("dead", "dormant") and _doubt(layer):
        return _MORE_EXAMPLES
    return rule.cure if isinstance(rule.cure, str) else rule.cure(layer)


def _finding(rule: _Rule, hit: dict[int, LayerReport], cure: str) -> Finding:
    worst = max(hit.values(), key=rule.amount)
    subject = f"Layer{'s' if len(hit) > 1 else ''} "
    subject += _ranges([layer._number for layer in hit.values()]) + ": "
    if len(hit) > 1 and rule.message.startswith("{"):
        subject += "up to "
    text = rule.message
    if cure == _MORE_EXAMPLES:
        text = f"{{:.0%}} of the units look {rule.kind}, but {_doubt(worst)}"
    message = subject + text.format(rule.amount(worst))
    message += rule.detail(worst) + rule.example(worst)
    return Finding(rule.kind, tuple(hit), message, cure)


def _ranges(numbers: list[int]) -> str:
    """Such as `0, 2-5`."""
    groups = itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in group] for _, group in groups)
    return ", ".join(f"{r[0]}-{r[-1]}" if r[1:] else f"{r[0]}" for r in runs)
