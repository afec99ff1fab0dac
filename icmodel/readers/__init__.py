"""Users' logs and dumps, read into benchmarks, topologies and fabrics."""
