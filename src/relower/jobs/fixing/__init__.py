"""Make a whole environment work on a card, and put it back."""
