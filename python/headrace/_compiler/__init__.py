"""Turns users' functions into native programs, where that is provably the same.

`purity` proves from the bytecode that a function has no side effects, and `captured` guards what
it read. `tracer` then runs it on one element at a time, recording kernels and tests. Every doubt is
an `Obstacle`, which leaves the function to Python.
"""
