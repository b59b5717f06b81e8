"""What GPU code an input has, and what it lacks for a card."""
