"""Tell which packages run on a card, and what would cure the others."""
