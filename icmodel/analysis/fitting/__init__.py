"""Refits `data/fitted/`: run `python -m icmodel.analysis.fitting` in a checkout."""
