"""Development tools that question NVIDIA's compiler and disassembler. The tests use them too."""
