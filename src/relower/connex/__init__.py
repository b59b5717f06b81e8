"""The Connex-S machine: its instructions, their encoding and their hazards."""

from relower.connex.assembly import assemble, disassemble

__all__ = ["assemble", "disassemble"]
