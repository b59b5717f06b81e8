"""The checks notice any changed operand in what replaces a texture or surface instruction, or a logic on signs."""

from itertools import product

import pytest

from relower.arch import SM120
from relower.containers.cubin import read_cubin
from relower.retarget import retarget
from relower.sass.codec import decode, encode
from relower.sass.columns import FORM, GUARD, IMM, OFFSET, D, E
from relower.sass.forms import FORMS
from relower.sass.text import show
from tests.retarget.builds import findings
from tools import texture_ptx, toolchain

STATEMENTS = (
    "tex.level.3d.v4.f32.f32 {%d0,%d1,%d2,%d3}, [%h, {%x,%y,%z,%z}], %level",
    "tex.grad.2d.v4.f32.f32 {%d0,%d1,%d2,%d3}, [%h, {%x,%y}], {%a,%b}, {%e,%f}",
    "setp.lt.f32 %guard, %x, %y; @!%guard sust.b.2d.b32.trap [%h, {%x,%y}], {%a}",
    "add.sat.s32 %d0, %a, %b",
)
INSERTED = ("MOV", "UMOV", "PLOP3", "R2UR", "TEX", "TXD", "SUST", "LOP3", "ISETP")


def mutants(code):
    rows = decode(code, SM120.isa)
    for at, row in enumerate(rows):
        form = FORMS[row[FORM]]
        if form.mnemonic in INSERTED or form["any"]:
            for column in form.operands:
                # Some changes mean nothing: to a table whose result is dropped, or to a spare result.
                if (form.mnemonic, column) == ("PLOP3", E) or (row[column] in (7, 255) and column != GUARD):
                    continue
                changed = rows.copy()
                changed[at, column] ^= {OFFSET: 16, IMM: 0xFF}.get(column, 4 if column >= D else 1)
                yield show(changed[at]), encode(changed)[0].tobytes()


@pytest.mark.parametrize(("statement", "has_own_handle"), list(product(STATEMENTS, (False, True)))[:-1])
def test_a_changed_operand_is_noticed(statement, has_own_handle):
    ptx = texture_ptx.module(()) + texture_ptx.kernel("k", statement, has_own_handle=has_own_handle)
    original = toolchain.assemble(ptx.encode(), 86)
    ported = retarget(original, SM120).cubin
    assert findings(original, ported) == []
    code = read_cubin(ported).functions[0].code
    # A surface's handle has no high word.
    changed = [(text, each) for text, each in mutants(code) if not ("sust" in statement and "UMOV" in text)]
    assert len(changed) >= 5
    assert [text for text, each in changed if not findings(original, ported.replace(code, each))] == []
