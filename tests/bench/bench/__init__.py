"""Benchmarks of undrift beside its peers. docs/performance.md has the method."""
