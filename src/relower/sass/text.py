"""Instructions as text, in nvdisasm's spelling. For messages, templates and tests, never for a whole library."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from relower.arch.isa import Isa
from relower.sass import numerals
from relower.sass.columns import (
    COLUMNS,
    FORM,
    GUARD,
    GUARD_NEGATED,
    INSTRUCTION_BYTES,
    KEEP_ISSUING,
    NO_SIGNAL,
    PT,
    READ_SIGNAL,
    REUSE,
    RZ,
    SCOREBOARDS,
    STALL,
    WAITS,
    WRITE_SIGNAL,
    A,
    B,
    C,
    Ints,
    Rows,
)
from relower.sass.forms import FORMS, Form, anatomy, by_mnemonic, spell
from relower.sass.syntax import (
    ZERO,
    Hidden,
    Kind,
    Layout,
    Long,
    Modifier,
    Omissible,
    Operand,
    Part,
    Parts,
    Second,
    Sum,
    leaves,
)

_LINE = re.compile(r"(?:\[(?P<control>[^]]*)\]\s+)?(?:@(?P<negated>!?)(?P<guard>U?P\w) )?(?P<body>(?P<name>\w+).*)")
_ALIAS = re.compile(r"^(U?IMAD)\.(?:MOV|IADD|SHL)")


def show(row: Sequence[int] | Ints, address: int = 0, *, reveal: bool = False) -> str:
    """One instruction. `reveal` prints the operands that nvdisasm hides as well."""
    values = row.tolist() if isinstance(row, np.ndarray) else row
    form = FORMS[values[FORM]]
    printer = _Printer(form, values, address + INSTRUCTION_BYTES, reveal)
    guard = ""
    if values[GUARD] != PT or values[GUARD_NEGATED]:
        guard = f"@{'!' * values[GUARD_NEGATED]}{printer.part(form.layout.guard[0])} "
    arguments = ", ".join(filter(None, map(printer.parts, form.layout.arguments)))
    return f"{guard}{form.mnemonic}{_alias(form, values)}{printer.parts(form.layout.suffixes)} {arguments}".rstrip()


def show_control(row: Sequence[int] | Ints) -> str:
    """`[waits write read stall]`: scoreboards by number, and `+` when the warp keeps issuing."""
    waits = "".join(str(board) if row[WAITS] >> board & 1 else "-" for board in range(SCOREBOARDS))
    write, read = (
        "--" if row[at] == NO_SIGNAL else f"{mark}{row[at]}" for mark, at in (("W", WRITE_SIGNAL), ("R", READ_SIGNAL))
    )
    return f"[{waits} {write} {read} {row[STALL]:2}{'+' if row[KEEP_ISSUING] else ' '}]"


def listing(rows: Rows) -> list[str]:
    """One function, with control bits and hidden operands, as `assemble` reads it."""
    return [
        f"{show_control(row)} {show(row, at * INSTRUCTION_BYTES, reveal=True)}" for at, row in enumerate(rows.tolist())
    ]


def assemble(lines: Sequence[str], isa: Isa) -> Rows:
    return np.array([parse(line, isa, at * INSTRUCTION_BYTES) for at, line in enumerate(lines)], np.int32)


@cache
def template(line: str, isa: Isa) -> Ints:
    """A row to copy and fill in."""
    row = parse(line, isa)
    row.flags.writeable = False
    return row


def template_form(line: str, isa: Isa) -> Form:
    return FORMS[int(template(line, isa)[FORM])]


def parse(line: str, isa: Isa, address: int = 0) -> Ints:
    """One instruction, with or without the control bits of `show_control` before it."""
    outer = _LINE.fullmatch(line.strip())
    if not outer:
        raise ValueError(f"not an instruction: {line}")
    body = _ALIAS.sub(r"\1", outer["body"])
    for mnemonic, layouts in by_mnemonic(isa).items():
        for layout in layouts if mnemonic.partition(".")[0] == outer["name"] else ():
            if (row := _match(layout, body, isa, address + INSTRUCTION_BYTES)) is not None:
                row[GUARD] = numerals.read(layout.guard[0].kind, outer["guard"], 0) if outer["guard"] else PT
                row[GUARD_NEGATED] = bool(outer["negated"])
                _read_control(outer["control"] or "------ -- -- 1", row)
                return row
    raise ValueError(f"no form of {isa.name} reads {line}")


def _alias(form: Form, row: Sequence[int]) -> str:
    """nvdisasm names the multiply-adds that only move, add or shift."""
    if form.mnemonic != "IMAD" or form["x"] or Kind.UNIFORM in (form.kind(B), form.kind(C)):
        return ""
    factor = row[B] if form.kind(B) is Kind.SIGNED else None
    no_addend = form.kind(C) is Kind.REGISTER and row[C] == RZ
    if row[A] == RZ or (form.kind(B) is Kind.REGISTER and row[B] == RZ) or factor == 0 or (factor == 1 and no_addend):
        return ".MOV"
    if factor == 1:
        return ".IADD"
    is_shift = factor is not None and no_addend and factor > 0 and factor.bit_count() == 1 and factor != 0x10000
    return ".SHL" if is_shift else ""


@dataclass(frozen=True)
class _Printer:
    form: Form
    row: Sequence[int]
    following: int
    reveal: bool

    def parts(self, parts: Parts) -> str:
        text = "".join(map(self.part, parts))
        return text.replace(".reuse|", "|.reuse") if self.row[REUSE] else text

    def part(self, part: Part) -> str:
        match part:
            case str():
                return part
            case Modifier():
                spelling = self.form[part.name]
                return part.template.format(spelling) if spelling not in ("", part.silent) else ""
            case Operand():
                is_reused = self.row[KEEP_ISSUING] and self.row[REUSE] & part.reuse
                return numerals.write(part.kind, self.row[part.column], self.following) + ".reuse" * bool(is_reused)
            case Long():
                value = self.row[part.high.column] << 32 | self.row[part.low.column] % 2**32
                return hex(value if part.high.kind is Kind.SIGNED else value % 2**64)
            case Omissible():
                return "" if self._is_blank(part.parts) else self.parts(part.parts)
            case Hidden():
                return self.parts(part.parts) if self.reveal or self.form[part.unless] else ""
            case Second():
                return numerals.write(part.pair.kind, self.row[part.pair.column] + 1, self.following)
            case Sum():
                return self._sum(part)

    def _sum(self, address: Sum) -> str:
        kept = address.terms[address.kept]
        if address.always:
            judged = 1 if address.bare else None
            terms = [term for term in address.terms if term is kept or not self._is_blank(term[:judged])]
        else:
            terms = [term for term in address.terms if not self._is_blank(term[:1])]
        match terms or [kept[:1]]:
            case [(Operand(kind=Kind.SIGNED) as offset,)] if not address.signed:
                return hex(self.row[offset.column] % (1 << offset.field.width))
            case shown:
                return "+".join(map(self.parts, shown))

    def _is_blank(self, parts: Parts) -> bool:
        return not any(
            self.form[leaf.name] if isinstance(leaf, Modifier) else self.row[leaf.column] != ZERO.get(leaf.kind, 0)
            for leaf in leaves(parts)
        )


def _match(layout: Layout, body: str, isa: Isa, following: int) -> Ints | None:
    expression, groups = _expression(layout)
    found = expression.fullmatch(body.replace("|.reuse", ".reuse|").replace(" ", ", ", 1))
    if not found:
        return None
    row, spellings = np.zeros(COLUMNS, np.int32), {}
    for leaf, text in zip(groups, found.groups(), strict=True):
        if isinstance(leaf, Modifier):
            printed = {leaf.template.format(word): word for word in leaf.spellings.values() if word}
            spellings[leaf.name] = printed[text] if text else leaf.silent
        elif isinstance(leaf, Long):
            row[[leaf.low.column, leaf.high.column]] = np.array([int(text, 16) % 2**64], "<u8").view("<i4")
        elif text:
            row[leaf.column] = numerals.read(leaf.kind, text.removesuffix(".reuse"), following)
            row[REUSE] |= leaf.reuse * text.endswith(".reuse")
        else:
            row[leaf.column] = ZERO.get(leaf.kind, 0)
    if not (form := spell(isa, layout, spellings)):
        return None
    row[FORM] = form.number
    return row


@cache
def _expression(layout: Layout) -> tuple[re.Pattern[str], list[Modifier | Operand | Long]]:
    """A pattern for the row's text with a comma before every argument, and what each of its groups holds."""
    groups: list[Modifier | Operand | Long] = []

    def of(parts: Parts) -> str:
        return "".join(map(one, parts))

    def one(part: Part) -> str:
        match part:
            case str():
                return re.escape(part)
            case Modifier():
                groups.append(part)
                words = {
                    part.template.format(word) if word not in ("", part.silent) else ""
                    for word in part.spellings.values()
                }
                return f"({'|'.join(map(re.escape, sorted(words, key=len, reverse=True)))})"
            case Operand():
                groups.append(part)
                return f"({numerals.pattern(part.kind)}" + r"(?:\.reuse)?" * bool(part.reuse) + ")"
            case Long():
                groups.append(part)
                return f"({numerals.pattern(part.high.kind)})"
            case Second():
                return f"(?:{numerals.pattern(part.pair.kind)})"
            case Omissible() | Hidden():
                return f"(?:{of(part.parts)})?"
            case Sum():
                return "".join(
                    rf"(?:\+?{of(term)})" + "?" * (not part.always or at != part.kept)
                    for at, term in enumerate(part.terms)
                )

    text = re.escape(layout.mnemonic) + of(layout.suffixes)
    for argument in layout.arguments:
        text += f"(?:, {of(argument)})" + "?" * isinstance(argument[0], Omissible)
    assert {leaf for leaf in groups if isinstance(leaf, Modifier)} == set(anatomy(layout).modifiers)
    return re.compile(text), groups


def _read_control(text: str, row: Ints) -> None:
    waits, write, read, stall = text.split()
    row[WAITS] = sum(1 << int(board) for board in waits if board != "-")
    row[WRITE_SIGNAL], row[READ_SIGNAL] = (NO_SIGNAL if signal == "--" else int(signal[1]) for signal in (write, read))
    row[STALL], row[KEEP_ISSUING] = int(stall.rstrip("+")), stall.endswith("+")
