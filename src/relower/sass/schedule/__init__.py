"""Control flow, liveness, scoreboards and stalls: what it takes to make a list of instructions run correctly."""
