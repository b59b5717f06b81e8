"""Find a Python environment's packages, and change them so that the change can be undone."""
