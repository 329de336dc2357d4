"""Find the activations in a model, and run the model with each one edited.

`model` traces it, while `watch` lets jaxact's own activations declare themselves and
`state` guards its objects. `origins` tells where each array comes from and what its
`axes` count. `regions` finds the formulas, which `matching` names, and `layers` keeps
and numbers those that are layers. `rewriter` runs the program with edits at some of
them. `swap` and `capture` are two kinds of edit, and `_diagnose` has a third.
"""
