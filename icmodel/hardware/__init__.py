"""Links, accelerators, nodes, NICs and switches: from the tables, or built by the user."""
