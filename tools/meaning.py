"""Compare nvdisasm's text of a source cubin with its text of the port. Nothing here uses relower's form table."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from relower.containers.cubin import Function, read_cubin
from relower.retarget import Ported
from tools import nvdisasm

SHARED_BASE = 0x400
PARAMETERS = {90: 0x210} | dict.fromkeys((100, 103, 110, 120, 121), 0x380)
# sm_8x words of bank 0, on sm_90 and on the later targets. The others take a sequence, which the emulator judges.
BANK_0 = {
    **{offset: (offset, 0x360 + offset) for offset in (0x0, 0x4, 0x8)},
    **{offset: (offset, 0x364 + offset) for offset in (0xC, 0x10, 0x14)},
    **{0x20 + at: (0x20 + at, 0x2F8 + at) for at in (0, 4)},
    **{0x30 + at: (0x30 + at, 0x140 + at) for at in (0, 4)},
    **{0x50 + at: (0xD0 + at, 0x120 + at) for at in (0, 4)},
    **{0x118 + at: (0x208 + at, 0x358 + at) for at in (0, 4)},
    0x28: (0x28, 0x37C),
    **{0xC8 + at: (0x80 + at, 0xD0 + at) for at in range(0, 64, 4)},
    0x10C: (0x10C, 0x2D0),
}
# Two ways of writing the same thing.
_SPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\.reuse|\.ROW|\.COL", ""),
        (r"\] \[", "]["),
        (r"IMAD\.(MOV|IADD|SHL)", "IMAD"),
        (r"(VIMNMX\S* \w+), PT, PT", r"\1"),
        (r"VIMNMX(\.S32)?", "IMNMX"),
        (r"CREDUX", "REDUX"),
        (r"REDG", "RED"),
        (r"HFMA2\.MMA", "HFMA2"),
        (r"LDCU", "ULDC"),
        (r"DMMA\.8x8x4", "DMMA.884"),
        (r"WARPSYNC\.ALL( \S+)?$", lambda found: f"WARPSYNC{found[1] + ',' if found[1] else ''} 0xffffffff"),
        (r"(c\[0x\w+\])\[U?RZ\]", r"\1[0x0]"),
        (r"(IADD3\S* \w+)((?:, U?P\w)*)", lambda found: found[1] + re.sub(r", U?PT", "", found[2])),
        (r"(c\[0x\w+\]\[)URZ\+", r"\1"),
        (r"(BAR\.\S+ \w+), RZ", r"\1"),
    )
]
_CONSTANT = re.compile(r"c\[(0x\w+)\]\[(?:(U?R\d+)\+?)?(-?0x\w+)?\]")
_LOAD = re.compile(r"(?:@\S+ )?U?LDC(?:\.(64|128))? (U?R)(\d+), c\[(0x\w+)\]\[(-?0x\w+)\]")
_RESULT = re.compile(r"(?:@\S+ )?\S+ (?:P\w, )?(R\d+),")
_UNIFORM_LOAD = re.compile(r"(@\S+ )?ULDC(\.64)? UR(\d+), ")
_SHARED = re.compile(r"\b((?:LDS|STS|LDSM|ATOMS|LDGSTS)\b[^[]*\[)([^]]*)\]")
_MASK = re.compile(r"\bLOP3\S* (?:PT, )?(R\d+), R\d+, 0xfffff[cf],")
_TARGET = re.compile(r"\b((?:BRA|BSSY|CALL\.REL|RET\.REL)\b.*?)(-?0x\w+)$")
_BASED = re.compile(r"\b(BRXU? .*?)(-?0x\w+)$")
_MOVE = re.compile(r"(@\S+ )?(?:MOV (\w+)|IMAD(?:\.U32)? (\w+), RZ, RZ), (c\[.*|0x\w+)$")
_SEQUENCE = r"LEPC|WARPSYNC (?!0xffffffff)0x|IMMA\S*\.[SU]4|BMMA\S*XOR|\b(TEX|TLD|TXD|TXQ|SULD|SUST)"
_LATER_SEQUENCE = _SEQUENCE + r"|CAST\.SPIN|BMMA|MMA\.(SP|8816)"
_SEQUENCES = {
    90: re.compile(_SEQUENCE),
    **dict.fromkeys((100, 103, 110), re.compile(_LATER_SEQUENCE)),
    **dict.fromkeys((120, 121), re.compile(_LATER_SEQUENCE + r"|VABSDIFF|\.SIGN")),
}
_DESCRIBED = {0x980, 0x981, 0x985, 0x986, 0x98A, 0x98E, 0x9A8, 0xFAE}


class Comparison(NamedTuple):
    same: int
    sequences: int  # instructions that became something that text cannot be compared with
    differences: list[str]


def canonical(text: str) -> str:
    for pattern, replacement in _SPELLINGS:
        text = pattern.sub(replacement, text)
    return text


def revealing(word: int) -> int:
    """sm_8x text shows a descriptor only when this bit is set."""
    return word | 1 << 101 if word & 0xFFF in _DESCRIBED else word


def words_of(code: bytes) -> list[int]:
    return [int.from_bytes(code[at : at + 16], "little") for at in range(0, len(code), 16)]


def compare(pairs: list[tuple[bytes, Ported]]) -> Comparison:
    """All sources are of one architecture, and all ports of another."""
    sources, ports = (
        [read_cubin(blob) for blob in side] for side in zip(*((a, b.cubin) for a, b in pairs), strict=True)
    )
    functions = [
        (old, new, outcome.counterparts.tolist())
        for source, port, (_, ported) in zip(sources, ports, pairs, strict=True)
        for old, new, outcome in zip(source.functions, port.functions, ported.outcomes, strict=True)
        if not outcome.refusal
    ]
    old_texts = nvdisasm.texts(
        [revealing(word) for old, _, _ in functions for word in words_of(old.code)], sources[0].sm
    )
    new_texts = nvdisasm.texts([word for _, new, _ in functions for word in words_of(new.code)], ports[0].sm)
    differences = [f"unreadable: {text}" for text in new_texts if not text or re.search(r"INVALID|\?\?\?", text)]
    same = sequences = old_start = new_start = 0
    for old, new, counterparts in functions:
        old_end, new_end = old_start + len(old.code) // 16, new_start + len(new.code) // 16
        before = _function_texts(old_texts, old_start, old_end)
        after = _function_texts(new_texts, new_start, new_end)
        for at, verdict in enumerate(_Pair(old, before, after, counterparts, ports[0].sm).verdicts()):
            same, sequences = same + (verdict is True), sequences + (verdict is None)
            if verdict is False:
                differences.append(f"{old.name} {16 * at:#x}: {before[at]} became {after[counterparts[at] // 16]}")
        old_start, new_start = old_end, new_end
    return Comparison(same, sequences, differences)


def _function_texts(texts: list[str | None], start: int, end: int) -> list[str]:
    """With targets counted from the function's start."""
    relative = (canonical(text or "") for text in texts[start:end])
    return [_TARGET.sub(lambda found: found[1] + hex(int(found[2], 16) - 16 * start), text) for text in relative]


class _Pair:
    def __init__(self, source: Function, before: list[str], after: list[str], counterparts: list[int], sm: int):
        self.source, self.before, self.after, self.counterparts, self.sm = source, before, after, counterparts, sm
        self.holds: dict[str, tuple[int, int]] = {}  # what the inserted loads put in each register
        self.masked: set[str] = set()  # registers whose last write, as the code lies, masked a generic pointer

    def verdicts(self) -> Iterator[bool | None]:
        position = 0
        for at, text in enumerate(self.before):
            place = self.counterparts[at] // 16
            for inserted in self.after[position:place]:
                if load := _LOAD.fullmatch(inserted):
                    for word in range(int(load[1] or 32) // 32):
                        self.holds[f"{load[2]}{int(load[3]) + word}"] = (
                            int(load[4], 16),
                            int(load[5], 16) % 0x10000 + 4 * word,
                        )
            position = place + 1
            yield self._judge(text, self.after[place], at, place)
            if result := _RESULT.match(self.after[place]):
                self.holds.pop(result[1], None)
                self.masked.discard(result[1])
            self.masked.update(_MASK.findall(text))

    def _judge(self, old: str, new: str, at: int, place: int) -> bool | None:
        if _SEQUENCES[self.sm].search(old):
            return None
        if access := _SHARED.search(old):
            if old == new and access[2].split("+")[0] in self.masked:
                return None  # the low bits of a pointer, which hold the base already
            return _shared(old, SHARED_BASE) == _shared(new, 0)
        if "~URZ" in old and (filled := re.fullmatch(r"UMOV (UR\d+), 0xffffffff", self.after[place - 1])):
            old = old.replace("~URZ", filled[1])
        if (target := _TARGET.search(old)) and (moved := _TARGET.search(new)):
            return old[: target.start(2)] == new[: moved.start(2)] and self._lands(target[2], moved[2])
        if (base := _BASED.search(old)) and (moved := _BASED.search(new)):
            return base[1] == moved[1] and int(base[2], 16) + 16 * at == int(moved[2], 16) + 16 * place
        if constant := _CONSTANT.search(old):
            return self._judge_constant(old, place, constant)
        if old != new and (move := _MOVE.fullmatch(old)) and (moved := _MOVE.fullmatch(new)):
            return move.groups()[:3] == moved.groups()[:3] and self._lands(move[4], moved[4])
        return old == new

    def _lands(self, old: str, new: str) -> bool:
        at = int(old, 16) // 16
        return (
            at < len(self.counterparts)
            and (self.counterparts[at - 1] if at else -1) < int(new, 16) <= self.counterparts[at]
        )

    def _judge_constant(self, old: str, place: int, constant: re.Match[str]) -> bool | None:
        new = self.after[place]
        bank, index, offset = int(constant[1], 16), constant[2], int(constant[3] or "0", 16)
        if bank == 0 and (index or offset % 0x10000 >= self.source.parameter_base):
            offset += PARAMETERS[self.sm] - self.source.parameter_base
        elif bank == 0:
            if offset not in BANK_0 or new.endswith("NOP"):
                return None
            offset = BANK_0[offset][self.sm > 90]
        expected = (bank, offset % 0x10000)
        head, tail = old[: constant.start()], old[constant.end() :]
        if loaded := _CONSTANT.search(new):
            if move := _MOVE.fullmatch(old):
                head = f"{move[1] or ''}LDC {move[2] or move[3]}, "
            is_same_place = (int(loaded[1], 16), int(loaded[3] or "0", 16) % 0x10000) == expected and loaded[2] == index
            return is_same_place and (new[: loaded.start()], new[loaded.end() :]) == (head, tail)
        if load := _UNIFORM_LOAD.fullmatch(head):
            return self._copies(load, place, expected)
        register = re.fullmatch(rf"{re.escape(head)}(U?R\d+){re.escape(tail)}", new)
        return bool(register) and self.holds.get(register[1]) == expected

    def _copies(self, load: re.Match[str], place: int, constant: tuple[int, int]) -> bool:
        """Whether the rows that end here copy each word of a uniform load from where it is kept."""
        rows = self.after[place - bool(load[2]) : place + 1]
        copies = (
            re.fullmatch(rf"{load[1] or ''}UMOV UR{int(load[3]) + k}, (UR\d+)", row) for k, row in enumerate(rows)
        )
        return all(
            each and self.holds.get(each[1]) == (constant[0], constant[1] + 4 * k) for k, each in enumerate(copies)
        )


def _shared(text: str, base: int) -> tuple[str, list[str], int, str]:
    found = _SHARED.search(text)
    if not found:
        return text, [], 0, ""
    terms = found[2].split("+")
    offset = int(terms.pop(), 16) if "0x" in terms[-1] else 0
    return text[: found.end(1)], [term for term in terms if term != "RZ"], offset + base, text[found.end() :]
