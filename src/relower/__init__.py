"""Lower machine code onto hardware it was not built for."""
