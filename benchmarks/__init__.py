"""Benchmarks. Run one from the repository root, on a quiet machine: `python -m benchmarks.<name>`."""
