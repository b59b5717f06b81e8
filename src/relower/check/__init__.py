"""Judges code from its bytes: hazards, known forms, and equivalence to a source.

Its flow analysis is a deliberate second copy of the scheduler's, so that one mistake cannot hide itself.
"""

from relower.check.faults import Fault as Fault
from relower.check.findings import Finding as Finding
from relower.check.known_forms import is_unproven as is_unproven
from relower.check.verdicts import Verdict as Verdict
from relower.check.verdicts import check_cubin as check_cubin
from relower.check.verdicts import check_ports as check_ports
