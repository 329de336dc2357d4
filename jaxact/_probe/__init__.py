"""A callable as a function of one number: resolve it, run it, and measure it.

`target`, `curve` and `run` make it runnable, and `formula` reads what it means.
`reference` gives its true results, within a `budget` and for float32 from `pieces`.
`judge` alone says whether a result is right, and `scan` keeps the worst of many.
Its shape comes from the formula in `landmarks` and `seams`, and from samples in
`breaks`, `limits` and `shape`.
"""
