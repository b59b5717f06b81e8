"""Legal IR to machine code, one package per machine."""
