"""One cubin to one cubin."""

from relower.retarget.explanation import Explanation, Step, explain
from relower.retarget.outcome import Outcome, Ported
from relower.retarget.pipeline import retarget

__all__ = ["Explanation", "Outcome", "Ported", "Step", "explain", "retarget"]
