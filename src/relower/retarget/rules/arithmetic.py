"""Arithmetic that a target lacks, or reads differently."""

from relower.errors import Reason
from relower.retarget.sites import Sites, rule


@rule(lambda form: form["sp"], when=lambda lowering: lowering.target.needs_ordered_metadata)
def sparse_product(sites: Sites) -> None:
    sites.refuse(Reason.GONE_ON_TARGET, "the target needs ordered metadata, and the source does not show whether it is")
