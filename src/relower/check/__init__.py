"""Judges code from its bytes: hazards, known forms, and equivalence to a source.

Its flow analysis is a deliberate second copy of the scheduler's, so that one mistake cannot hide itself.
"""

from relower.check.faults import Fault
from relower.check.findings import Finding
from relower.check.verdicts import Verdict, check_cubin

__all__ = ["Fault", "Finding", "Verdict", "check_cubin"]
