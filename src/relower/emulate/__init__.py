"""Run machine code on the CPU."""
