"""A cluster: its servers on their fabric, what they cost, and its file."""
