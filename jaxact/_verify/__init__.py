"""The tools that report on one activation: `describe`, `audit` and `prove`.

For each `fault` of an audit or a check, `blame` finds the cause. `shadow` and `culprit`
follow an error of rounding, and `suspects` tries what float64 gets wrong as well.
"""
