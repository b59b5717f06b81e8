"""Compare the registers that each form reads and writes with the chart of `nvdisasm -plr`."""

import re
from collections.abc import Iterator

from relower.arch import ARCHITECTURES
from relower.arch.isa import Encoding
from relower.containers.cubin import read_cubin
from relower.sass.access import accesses
from relower.sass.codec import decode
from relower.sass.columns import FIRST_PREDICATE, FIRST_UNIFORM, FIRST_UNIFORM_PREDICATE, FORM
from relower.sass.forms import FORMS, UNKNOWN
from relower.sass.syntax import Trait
from relower.sass.table.texture import TEXTURES
from tools import nvdisasm

_FILES = {"GPR": 0, "UGPR": FIRST_UNIFORM, "PRED": FIRST_PREDICATE, "UPRED": FIRST_UNIFORM_PREDICATE}
# The chart leaves out the predicates that PR stands for. It marks a copy's predicate as written, though ptxas goes on
# using its value.
_PREDICATES_MISCHARTED = {"P2R", "R2P", "UP2UR", "LDGSTS"}
_UNCHARTED = set(range(FIRST_UNIFORM + 63, FIRST_PREDICATE))  # it ends at UR62, in ptxas's code too
_INSTRUCTION = re.compile(r"\s+/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;")


def chart(cubin: bytes) -> Iterator[tuple[str, int, str, set[int], set[int]]]:
    """Each instruction's function, offset and text, and the registers that it reads and writes."""
    done = nvdisasm.run(cubin, "--print-code", "--print-life-ranges", "--life-range-mode", "wide")
    done.check_returncode()
    function, files, columns = "", [], {}
    for line in done.stdout.splitlines():
        code, _, marks = line.partition("// |")
        if section := re.match(r"\s+\.section\s+\.text\.([^,]+)", code):
            function = section[1]
        elif "GPR" in marks or "PRED" in marks:
            files = [_FILES[name] for name in re.findall(r"[A-Z]+", marks)]
        elif "#" in marks:
            numbers = re.finditer(r"\d+", marks)
            columns = {found.end() - 1: files[marks.count("|", 0, found.start())] + int(found[0]) for found in numbers}
        elif instruction := _INSTRUCTION.match(code):
            reads, writes = (
                {columns[found.start()] for found in re.finditer(signs, marks)} for signs in ("[vx]", r"[\^x]")
            )
            yield function, int(instruction[1], 16), instruction[2], reads, writes


def disagreements(cubin: bytes) -> tuple[set[int], list[str]]:
    """The forms that were compared, and the instructions that differ."""
    read = read_cubin(cubin)
    rows = {function.name: decode(function.code, ARCHITECTURES[read.sm].isa) for function in read.functions}
    listed = {name: accesses(each) for name, each in rows.items()}
    compared, found = set(), []
    for function, offset, text, reads, writes in chart(cubin):
        form, used = FORMS[rows[function][offset // 16, FORM]], listed[function]
        # The chart charges a call with what its callee does.
        if form is UNKNOWN or form.has(Trait.CALLS | Trait.RETURNS):
            continue
        own = slice(*used.starts[offset // 16 : offset // 16 + 2])
        ours = [
            set(used.registers[own][used.writes[own] == is_write].tolist()) - _UNCHARTED for is_write in (False, True)
        ]
        if form.mnemonic in _PREDICATES_MISCHARTED:
            ours[0], ours[1], reads, writes = (
                {each for each in side if each < FIRST_PREDICATE} for side in (*ours, reads, writes)
            )
        if form.mnemonic in TEXTURES and form.isa.encoding is Encoding.BLACKWELL:
            # The chart leaves out the last words of these operands, though ptxas fills and uses them.
            ours = [ours[0] & reads, ours[1] & writes]
        compared.add(form.number)
        if ours != [reads, writes]:
            found.append(f"{text}: we read and write {ours}, not {[reads, writes]}")
    return compared, found
