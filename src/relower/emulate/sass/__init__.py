"""Run cubins for sm_80 to sm_121 on the CPU.

This package judges the port, so it shares only the decoder with it and states each architecture for itself.
"""

from relower.emulate.sass.emulator import Emulator as Emulator
