"""Times headrace beside other loaders. Run `python -m benchmarks --help`."""
