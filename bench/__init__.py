"""Benchmarks and the synthetic data they run on. Run each as ``python -m bench.NAME``."""
