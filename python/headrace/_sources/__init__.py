"""Datasets that read files."""

__all__: list[str] = []
