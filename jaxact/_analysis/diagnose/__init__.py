"""Find dead, saturated and dormant units in an unmodified model.

`model` traces it, `calls` finds the activations in the jaxpr, `interpreter` evaluates
that jaxpr while `measure` reduces each call to `stats`, and `report` presents them.
"""

from jaxact._analysis.diagnose.findings import Finding
from jaxact._analysis.diagnose.model import diagnose
from jaxact._analysis.diagnose.report import Diagnosis, LayerReport
from jaxact._analysis.diagnose.stats import ActivationStats, activation_stats

__all__ = [
    "ActivationStats",
    "Diagnosis",
    "Finding",
    "LayerReport",
    "activation_stats",
    "diagnose",
]
