"""Apply the rules, and lay their result out as one list of target instructions."""

from typing import NamedTuple

import numpy as np

from relower.retarget.layout_loops import change_forms, find_places
from relower.retarget.legalising import Avoids, legalise, plain_changes
from relower.retarget.rules import RULES
from relower.retarget.sites import AFTER, SIDES, Lowering, Sites
from relower.retarget.translation import translation
from relower.sass.columns import COLUMNS, Indices, Rows
from relower.sass.forms import flags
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
    others = np.empty(len(lowering.rows), np.int64)
    rest = Sites(lowering, others[: change_forms(lowering.rows, plain_changes(lowering.target, avoids)(), others)])
    legalise(rest, avoids)
    _grow_frames(lowering)
    lowering.rule = ""
    rest.where(rest.are(_IS_SOURCE_FORM)).become(translation(lowering.target))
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
    landings, counterparts = np.empty(count + 1, np.int64), np.empty(count, np.int64)
    find_places(gaps[order], SIDES, AFTER, landings, counterparts)
    return Code(splice(lowering.rows, (gaps[order] + SIDES - AFTER) // SIDES, inserted[order]), landings, counterparts)
