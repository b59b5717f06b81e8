"""Legal IR to NVIDIA machine code."""

__all__: list[str] = []
