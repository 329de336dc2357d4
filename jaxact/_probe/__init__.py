"""A callable as a function of one number: resolve it, run it, and measure it."""
