"""Text to words and back: `add r3, r1, r2`, one instruction a line, with comments after `;`."""

import re
from collections.abc import Iterable

from relower.connex.instructions import IMMEDIATE, OPERANDS, REGISTER_OPERANDS, Instruction, Opcode, decode
from relower.errors import BadInput

_NUMBER = re.compile(r"-?(0x[0-9a-f]{1,8}|[0-9]{1,10})")
_REGISTER = re.compile(r"r([0-9]{1,3})")


def assemble(text: str) -> list[int]:
    words = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), start=1):
        if statement := line.partition(";")[0].strip():
            try:
                words.append(_parse(statement).encode())
            except BadInput as error:
                raise BadInput(f"line {number}: {error}: {statement}") from None
    return words


def disassemble(words: Iterable[int]) -> str:
    lines = []
    for index, word in enumerate(words):
        try:
            lines.append(f"{decode(int(word))}\n")
        except BadInput as error:
            raise BadInput(f"word {index}: {error}") from None
    return "".join(lines)


def _parse(statement: str) -> Instruction:
    mnemonic, *operands = re.split(r"[\s,]+", statement.lower())
    if mnemonic.upper() not in Opcode.__members__:
        raise BadInput("unknown instruction")
    opcode = Opcode[mnemonic.upper()]
    letters = OPERANDS[opcode]
    if len(operands) != len(letters):
        raise BadInput(f"{mnemonic} takes {len(letters)} operands")
    return Instruction(opcode, tuple(map(_operand, letters, operands)))


def _operand(letter: str, text: str) -> int:
    if letter in REGISTER_OPERANDS:
        if not (register := _REGISTER.fullmatch(text)):
            raise BadInput(f"{text!r} is not a register")
        return int(register[1])
    if not _NUMBER.fullmatch(text):
        raise BadInput(f"{text!r} is not a number")
    value = int(text, 16 if "x" in text else 10)
    span = 1 << IMMEDIATE.width
    return value + span if letter == "k" and -span // 2 <= value < 0 else value
