"""Wide integers to narrow ones and floats to integers, driven by what a target has; and the usual optimisations."""

__all__: list[str] = []
