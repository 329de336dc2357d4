"""A formula over the real numbers, and rigorous arithmetic on it with python-flint."""
