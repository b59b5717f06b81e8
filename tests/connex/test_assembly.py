import pytest

from relower import BadInput
from relower.connex import assemble, disassemble
from relower.connex.instructions import FIELDS, OPERANDS, Instruction

# As OPINCAA's assembler writes them.
CHECK_WORDS = {
    "add r3, r1, r2": 0xA2000823,
    "sub r3, r1, r2": 0xAA000823,
    "vload r1, 65534": 0xD7FFF801,
    "iread r4, 5": 0xD0001404,
    "iwrite r4, 5": 0xC8001480,
    "read r4, r2": 0x92000804,
    "write r4, r2": 0x8A000880,
    "ishl r3, r1, 4": 0xA0801023,
    "cellshr r1, r2": 0x88800820,
    "reduce r7": 0x800000E0,
    "endwhere": 0x8F800000,
    "whereeq": 0x8E800000,
    "setlc 9": 0x54002400,
    "ijmpnz 3": 0x4C000C00,
    "nop": 0,
}


@pytest.mark.parametrize(("text", "word"), CHECK_WORDS.items())
def test_check_words(text, word):
    assert assemble(text) == [word]
    assert disassemble([word]) == text + "\n"


def test_other_spellings():
    assert assemble("; start\r\n\r\n  VLOAD\tR1,-2 ; two\r\nvload r1 0xFFFE") == [0xD7FFF801] * 2


@pytest.mark.parametrize("opcode", OPERANDS)
def test_every_instruction_round_trips_with_full_fields(opcode):
    instruction = Instruction(opcode, tuple((1 << FIELDS[letter].width) - 1 for letter in OPERANDS[opcode]))
    assert disassemble(assemble(str(instruction))) == f"{instruction}\n"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("jump 3", "unknown instruction"),
        ("add r1, r2", "takes 3 operands"),
        ("add r1, r2, 5", "not a register"),
        ("add r32, r1, r1", "does not fit"),
        ("vload r1, 65536", "does not fit"),
        ("vload r1, -32769", "does not fit"),
        ("vload r1, x", "not a number"),
    ],
)
def test_bad_lines_are_quoted(text, cause):
    with pytest.raises(BadInput, match=f"line 2: .*{cause}.*: {text}"):
        assemble(f"nop\n{text}")


@pytest.mark.parametrize("word", [0xFFFFFFFF, 0x8F800001, 0xA2008823])
def test_stray_bits_are_no_instruction(word):
    with pytest.raises(BadInput, match=f"word 1: {word:08X}"):
        disassemble([0, word])
