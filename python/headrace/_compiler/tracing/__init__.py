"""Runs a pure function on one element, and records what it does as kernels."""
