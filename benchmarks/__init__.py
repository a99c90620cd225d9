"""Benchmarks beside the peers. Each topic is a module with a `run()` that yields rows."""
