import pytest

from relower.check.habits import habits_of
from relower.check.known_forms import EXCEPTIONS
from relower.check.machines import MACHINES
from tests.check.listings import codes, cubin_of


@pytest.mark.parametrize(
    ("line", "sm", "expected"),
    [
        ("HMMA.16816.F32 R0, R4, R8, R0", 120, []),
        ("[------ W0 -- 9 ] HMMA.16816.F32 R0, R4, R8, R0", 120, ["UnknownSignal"]),
        ("[------ W0 -- 9 ] DADD R0, R2, R4", 120, []),
        ("[------ W0 -- 9 ] DADD R0, R2, R4", 90, ["UnknownSignal"]),
        ("[------ W0 -- 9 ] STS [R2], R4", 90, ["UnknownSignal"]),
        ("[------ W0 -- 9 ] LDS R0, [R2.X4]", 120, []),
        ("[------ -- -- 11+] BAR.SYNC.DEFER_BLOCKING 0x0", 90, []),
        ("[------ -- -- 11 ] BAR.SYNC.DEFER_BLOCKING 0x0", 90, ["UnknownForm"]),
        ("[------ -- -- 15 ] BSYNC B0", 120, ["UnknownForm"]),
        ("BRA.DIV ~URZ, 0x10", 120, ["UnknownForm"]),
        ("FSETP.T.AND P0, PT, R2, R3, PT", 120, ["UnknownForm"]),
    ],
)
def test_forms_and_signals(line, sm, expected):
    assert codes(cubin_of(f"{line}; EXIT", sm), check="known forms") == expected


def test_every_exception_is_needed():
    for mnemonic, feature in EXCEPTIONS:
        assert any(feature not in habits_of(each).forms.get(mnemonic, ()) for each in MACHINES.values() if each.lowered)
