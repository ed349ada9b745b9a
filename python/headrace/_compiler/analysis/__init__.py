"""Finds what a function does, without running it."""
