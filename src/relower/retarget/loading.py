"""Instructions that bring a constant of the source into a register of the target."""

from functools import cached_property

import numpy as np

from relower.arch import Target
from relower.errors import Reason
from relower.retarget.bank0 import Located, Source, locate, parameter_bases
from relower.retarget.bank0_loops import BANK_BYTES, WORD
from relower.retarget.sites import Sites
from relower.sass.columns import D, Indices, Ints, Mask

BANKS = 32


class Constants:
    """One constant for each site, of one or two words."""

    def __init__(self, sites: Sites, banks: Ints, offsets: Ints, widths: Ints, places: Ints | None = None) -> None:
        self.sites, self.banks, self.offsets, self.widths = sites, banks, offsets, widths
        self._places = locate(sites, banks, offsets) if places is None else places
        self.low, self.high = Located(*self._places[0]), Located(*self._places[1])

    def where(self, mask: Mask) -> "Constants":
        if mask.all():
            return self
        columns = (self.banks[mask], self.offsets[mask], self.widths[mask], self._places.compress(mask, axis=2))
        return Constants(self.sites.where(mask), *columns)

    @cached_property
    def is_one_load(self) -> Mask:
        low, high = self.low, self.high
        is_pair = (high.sources == low.sources) & (high.offsets == low.offsets + WORD) & (low.offsets & WORD == 0)
        is_whole: Mask = (low.sources == Source.PLAIN.value) & ((self.widths == 1) | is_pair)
        return is_whole

    @property
    def pairs(self) -> Indices:
        """A number for each function's aligned pair of words on the target."""
        places = (self.sites.functions * BANKS + self.banks) * BANK_BYTES + self.low.offsets
        return (places // (2 * WORD)).astype(np.int64, copy=False)

    def all_words(self, *sources: Source) -> Mask:
        is_listed = np.zeros(len(Source), np.bool_)
        is_listed[list(sources)] = True
        are_listed: Mask = is_listed[self.low.sources] & ((self.widths == 1) | is_listed[self.high.sources])
        return are_listed

    def refuse_unknown(self) -> None:
        is_broken_pair = (self.high.sources == Source.UNKNOWN.value) | (self.offsets & 2 * WORD - 1 != 0)
        is_unknown = (self.low.sources == Source.UNKNOWN.value) | (is_broken_pair & (self.widths == 2))
        self.sites.refuse(
            Reason.UNKNOWN_CONSTANT, "the target's place for this constant is not known", where=is_unknown
        )


def as_encoded(offsets: Ints) -> Ints:
    """The upper half of a bank is written as negative offsets, except in LDCU."""
    return (offsets + BANK_BYTES // 2) % BANK_BYTES - BANK_BYTES // 2


def has_late_uniform_load(target: Target) -> bool:
    return target.isa.uniform_load == "LDCU"


def load(constants: Constants, into: Ints, *, uniform: bool = False, guarded: bool = True) -> None:
    """Insert the loads before the sites. A uniform register can only be given a plain word or the shared window."""
    sites, is_whole = constants.sites, constants.is_one_load
    guard = "" if guarded else "@UPT " if uniform else "@PT "
    is_pair = is_whole & (constants.widths == 2)
    words = [(~is_pair, constants.low, 0), (~is_whole & (constants.widths == 2), constants.high, 1)]
    banks, offsets = constants.banks[is_pair], constants.low.offsets[is_pair]
    load_plain(sites.where(is_pair), 2, banks, offsets, into[is_pair], uniform=uniform, guard=guard)
    for is_wanted, located, word in words:
        for source in sorted(set(located.sources[is_wanted].tolist())):
            chosen = is_wanted & (located.sources == source)
            each, offsets, registers = sites.where(chosen), located.offsets[chosen], into[chosen] + word
            if source == Source.PLAIN:
                load_plain(each, 1, constants.banks[chosen], offsets, registers, uniform=uniform, guard=guard)
            elif source == Source.WINDOW_LOW:
                line = "UMOV U%into, #base" if uniform else "MOV %into, #base"
                each.before(guard + line, into=registers, base=sites.target.limits.shared_base * ~each.is_unshifted)
            elif source == Source.WINDOW_HIGH:
                each.before(guard + ("S2UR U%into, SR_SWINHI" if uniform else "S2R %into, SR_SWINHI"), into=registers)
            elif source == Source.PER_CLUSTER:
                _load_per_cluster(each, offsets, registers)
            elif source != Source.UNKNOWN:
                _load_bank_address(each, offsets, registers, is_high=source == Source.BANK_HIGH)


def load_plain(
    sites: Sites, width: int, banks: Ints, offsets: Ints, into: Ints, *, uniform: bool = False, guard: str = ""
) -> None:
    """Insert a load of `width` words from the target's offsets."""
    size = f".{32 * width}" * (width > 1)
    if uniform and has_late_uniform_load(sites.target):
        line = f"LDCU{size} U%into, c[#bank][URZ+#offset]"
    else:
        line = f"ULDC{size} U%into, c[#bank][#offset]" if uniform else f"LDC{size} %into, c[#bank][RZ+#offset]"
        offsets = as_encoded(offsets)
    sites.before(guard + line, into=into, bank=banks, offset=offsets)


def _load_per_cluster(sites: Sites, offsets: Ints, into: Ints) -> None:
    # What SR_CgaSize reads in a launch without clusters is not known, so this is ptxas's sequence as it stands.
    lines = """
        CS2R.32 %into, SR_CgaSize
        IMAD %into, %into, #stride, RZ
        LDC %into, c[0x0][%into+#offset]
    """
    sites.before(lines, into=into, stride=sites.target.bank0.cluster_stride, offset=offsets)


def _load_bank_address(sites: Sites, offsets: Ints, into: Ints, *, is_high: bool) -> None:
    """The source adds its parameter base to this address, so take that base off the address of the parameters."""
    if not is_high:
        lines = """
            LDC %into, c[0x0][RZ+#low]
            IADD3 %into, PT, PT, %into, #base, RZ
        """
        sites.before(lines, into=into, low=offsets, base=-parameter_bases(sites))
        return
    lines = """
        LDC %into, c[0x0][RZ+#low]
        IADD3 RZ, ?carry, PT, %into, #base, RZ
        LDC %into, c[0x0][RZ+#high]
        IADD3.X %into, PT, PT, %into, -0x1, RZ, ?carry, !PT
    """
    carries = sites.scratch_predicate()
    sites.before(lines, into=into, low=offsets - WORD, high=offsets, base=-parameter_bases(sites), carry=carries)


def load_uniform_bank_address(constants: Constants, carries: Ints) -> None:
    """The same into the sites' own uniform pairs. The carry depends on no thread, so it holds one value throughout."""
    sites, into = constants.sites, constants.sites[D]
    load_plain(sites, 2, constants.banks, constants.low.offsets, into, uniform=True)
    lines = """
        UIADD3 U%low, U?carry, UPT, U%low, #base, URZ
        UIADD3.X U%high, UPT, UPT, U%high, -0x1, URZ, U?carry, !UPT
    """
    sites.before(lines, low=into, high=into + 1, carry=carries, base=-parameter_bases(sites))
