"""Benchmark logs."""
