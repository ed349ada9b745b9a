"""Turns users' functions into native programs, where that is provably the same.

`reading` decodes bytecode and guards what a function captured. `analysis` gives from that one
account of what it does. `tracing` runs a pure one on one element at a time, recording kernels and
tests, with `numpy_rules` for NumPy's calls. Every doubt is an `Obstacle`, left to Python.
"""
