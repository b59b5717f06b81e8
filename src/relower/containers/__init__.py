"""Wheels, libraries, fatbins and cubins: bytes in, bytes out, no knowledge of instructions."""
