"""Compile LLVM IR, and run what was compiled."""
