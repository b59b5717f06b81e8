"""One cubin to one cubin."""

from relower.retarget.explanation import Explanation as Explanation
from relower.retarget.explanation import Step as Step
from relower.retarget.explanation import explain as explain
from relower.retarget.outcome import Outcome as Outcome
from relower.retarget.outcome import Ported as Ported
from relower.retarget.pipeline import Draft as Draft
from relower.retarget.pipeline import drafts as drafts
from relower.retarget.pipeline import drafts_together as drafts_together
from relower.retarget.pipeline import retarget as retarget
