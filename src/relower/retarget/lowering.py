"""Apply the rules, and lay their result out as one list of target instructions."""

from typing import NamedTuple

import numpy as np

from relower.retarget.legalising import Avoids, legalise
from relower.retarget.rules import RULES
from relower.retarget.sites import AFTER, SIDES, Lowering, Sites
from relower.retarget.translation import translation
from relower.sass.columns import COLUMNS, Indices, Rows
from relower.sass.forms import flags
from relower.sass.selection_loops import select
from relower.sass.splicing_loops import splice

_IS_SOURCE_FORM = flags(lambda form: form.isa.is_ported_from)


class Code(NamedTuple):
    """Target instructions. Both maps are indexed by source instruction; `landings` has one more entry, the end."""

    rows: Rows
    landings: Indices
    counterparts: Indices

    def moved(self, rows: Rows, places: Indices) -> "Code":
        return Code(rows, places[self.landings], places[self.counterparts])


def lower(lowering: Lowering, avoids: Avoids) -> Code:
    for rule in RULES:
        if rule.when(lowering) and len(at := lowering.program.having(rule.forms)):
            lowering.rule = rule.name
            rule.apply(Sites(lowering, at))
    legalise(lowering, avoids)
    _grow_frames(lowering)
    lowering.rule = ""
    Sites(lowering, select(lowering.rows, _IS_SOURCE_FORM())).become(translation(lowering.target))
    return _with_insertions(lowering)


def _grow_frames(lowering: Lowering) -> None:
    growth = lowering.frames.growth()
    if len(growing := np.flatnonzero(growth * lowering.program.is_kernel)):
        lowering.rule = "room for spills"
        starts = Sites(lowering, lowering.analysis.prologues.loads[growing])
        starts.after("IADD3 R1, PT, PT, R1, #room, RZ", room=-growth[growing])


def _with_insertions(lowering: Lowering) -> Code:
    count = len(lowering.rows)
    gaps = np.concatenate([np.empty(0, np.int64), *(each.gaps for each in lowering.insertions)])
    inserted = np.concatenate([np.empty((0, COLUMNS), np.int32), *(each.rows for each in lowering.insertions)])
    order = np.argsort(gaps, kind="stable")
    earlier = np.cumsum(np.bincount(gaps + 1, minlength=SIDES * count + 1))  # by gap: the rows in the gaps before it
    own = np.arange(count + 1)
    rows = splice(lowering.rows, (gaps[order] + SIDES - AFTER) // SIDES, inserted[order])
    return Code(rows, own + earlier[::SIDES], own[:-1] + earlier[AFTER::SIDES])
