"""Read LLVM IR. LLVM parses, checks and upgrades it; what it then prints is uniform, and is parsed here."""
