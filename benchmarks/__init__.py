"""Run `make bench`, or `python -m benchmarks [PART ...]`."""
