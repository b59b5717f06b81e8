"""A stand-in for CUDA's runtime and driver, under which whole programs run on the emulator.

The program stays in its own process. Its loader is handed libraries of stubs, each of which sends its call here.
"""
