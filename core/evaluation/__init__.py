"""Sweeps: planning, reuse, batching and distribution of runs."""
