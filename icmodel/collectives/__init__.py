"""Algorithm choice, time and bottleneck of collective operations."""
