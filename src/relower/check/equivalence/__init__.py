"""A port does what its source did: the map between them, the values, and the interface."""
