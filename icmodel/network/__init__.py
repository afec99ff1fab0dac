"""Transports, spine-leaf networks, fabric sizing and cost."""
