"""The time and memory of a training plan, and the search for the fastest."""
