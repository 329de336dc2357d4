"""Draw JAX programs, and judge the formula that is read from each by running it.

`python -m tests.tools.fuzz START STOP` tries the programs of those seeds.
"""
