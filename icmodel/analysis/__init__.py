"""Sweeps, plan search, comparison, diagnosis, calibration and validation."""
