"""Tables, the parts that they describe, and clusters of those parts, as plain data."""
