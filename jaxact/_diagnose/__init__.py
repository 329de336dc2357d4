"""Find dead units, lost slopes and outliers in an unmodified model.

`model` traces it, while `watch` lets jaxact's activations declare themselves. `regions`
finds all others, and `formula` names them. `origins` and `fates` tell where each array
comes from and goes to, by which `functions` picks the layers and `plan` their units.
`interpreter` runs the model and `measure` reduces each layer to `stats`, which `rows`,
`findings` and `report` show.
"""
