"""Run Connex-S words on the CPU."""

from relower.emulate.connex.simulator import Simulator as Simulator
