"""The fabric, its design and its cable list; transports, routing and failures."""
