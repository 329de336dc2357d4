"""Find the activations in a model, and run the model with each one edited.

`model` traces it, while `watch` lets jaxact's own activations declare themselves and
`state` guards its objects. `origins` follows each array, to tell `weights` from data
and what its `axes` count. `regions` finds each `formula`, which `matching` names.
`functions` says which are layers, `layers` numbers those, and `keys` selects among
them. `rewriter` runs the program with edits there, and `stacks` sorts what they note.
`swap` and `capture` are two kinds of edit, and `_diagnose` has a third.
"""
