"""Find dead, saturated and dormant units in an unmodified model.

`model` traces it while `watch` marks each activation, `calls` finds those marks in the
jaxpr, `interpreter` evaluates it and reduces each to `stats`, and `report` shows them.
"""
