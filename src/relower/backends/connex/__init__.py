"""Vector code goes to the lanes of a Connex-S; scalar code and control stay on its host."""

__all__: list[str] = []
