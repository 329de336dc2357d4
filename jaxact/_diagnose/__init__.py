"""Find dead units, lost slopes and outliers in an unmodified model.

`_rewrite` finds its layers, and `plan` says how to measure each. `monitor` runs the
model with edits by which `measure` reduces each layer to `stats`; `tails` and `reading`
tell it where an activation is flat. `diagnose`, in `model`, runs the same edits once,
with checks for `faults`, and `rows`, `findings` and `report` show the result.
"""
