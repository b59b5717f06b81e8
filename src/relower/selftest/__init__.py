"""Port kernels that ship in the package, and run them on the user's card or in the emulator.

Child processes import this package, so it imports nothing itself.
"""
