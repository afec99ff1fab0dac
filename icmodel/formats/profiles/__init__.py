"""Profiler traces: `pytorch.py` reads one rank's, and `timeline.py` sums it up."""
