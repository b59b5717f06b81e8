"""A ported cubin says what a native ptxas build of the same PTX says, apart from the differences listed here."""

import re
import struct

import pytest

from relower.arch import ARCHITECTURES
from relower.containers.cubin import compat_record, read_cubin
from relower.retarget import retarget
from tests.containers.cubin.support import INFO_TYPES, View, kernels
from tests.targets import in_turn, targets_with
from tools.toolchain import KERNELS


def anything(ours, native):
    return True


def in_both(ours, native):
    return ours is not None and native is not None


def only_native(ours, native):
    return ours is None


def only_ours(ours, native):
    return native is None


def older_toolkit(ours, native):
    return (ours, native) in ((128, 129), ([[128]], [[129]]))


def older_note(ours, native):
    new = native.replace(b"12.9.86", b"12.8.93").replace(b"12.9", b"12.8").replace(b"36037853", b"35583870")
    return ours == new.replace(b"\x81", b"\x80")


# docs/cubin-format.md lists the same differences, with their reasons.
DIFFERENCES = {
    # Toolkit 12.8 is imitated where it knows the target.
    r"header e_version|attribute 0x37 of .*": older_toolkit,
    r"contents of \.note\.nv\.tkinfo": older_note,
    # The code is not the same code.
    r"attribute 0x(1c|2f) of .*|extent of [^.$].*": in_both,
    r"attribute 0x(1e|28|29|31|34|44|46) of .*": anything,
    r"attribute 0x1b of .*": lambda ours, native: ours >= native,
    r"(symbol|extent of|attribute 0x11 of) \$.*\$.*": anything,
    r"(section|symbol|\w+ of) \.nv\.constant2\..*": anything,
    r"attribute 0x02 of \.nv\.compat": lambda ours, native: (ours, native) == ([1], [2]),
    # Notes for debuggers and linkers.
    r"contents of \.debug_frame": lambda ours, native: ours == b"",
    r"(section|relocations|alignment of) \.rela\.debug_frame|attribute 0x55 of .*|empty .*": only_native,
    # Reserved shared memory.
    r"(symbol|extent of) \.nv\.reservedSmem\.begin": only_native,
    r"(symbol|extent of) \.nv\.reservedSmem\.cap": lambda ours, native: not in_both(ours, native),
    r"(section|alignment of|size of) \.nv\.shared\..*": only_ours,
}


def port(blob, sm):
    """The ported cubin, and the names of the kernels that were refused."""
    ported = retarget(blob, ARCHITECTURES[sm])
    return ported.cubin, {outcome.name for outcome in ported.outcomes if outcome.refusal}


@pytest.mark.parametrize("toolkit", ["12.9", "13.0"], ids=["abi7", "abi8"])
@pytest.mark.parametrize(
    ("name", "sm"),
    [(path.stem, each.sm) for path in sorted(KERNELS.glob("*.cu")) for each in targets_with(in_turn(path.stem))],
)
def test_matches_a_native_build(name, toolkit, sm):
    ported, refused = port(kernels(name, 86, toolkit), sm)
    ours, native = describe(ported), describe(kernels(name, sm))
    unlisted = {
        key: (ours.get(key), native.get(key))
        for key in ours.keys() | native.keys()
        if ours.get(key) != native.get(key)
        and not (key.startswith("attribute") and key.partition(" of ")[2] in refused)
        and not is_listed(key, ours.get(key), native.get(key))
    }
    assert unlisted == {}


def test_textures_raise_the_instruction_class():
    ported, refused = port(kernels("texture"), 120)
    assert len(refused) < len(read_cubin(ported).functions)
    assert compat_record(ported) == compat_record(kernels("texture", 120)) != compat_record(kernels("basic", 120))


def is_listed(key, ours, native):
    return any(re.fullmatch(pattern, key) and allows(ours, native) for pattern, allows in DIFFERENCES.items())


def describe(blob):
    """Every fact of a cubin but its code, under keys that do not depend on the order of sections or symbols."""
    view = View(blob)
    header = view.file.header
    facts = {f"header {key}": value for key, value in header["e_ident"].items()}
    for key in ("e_type", "e_machine", "e_version", "e_entry", "e_flags", "e_ehsize", "e_phentsize", "e_shstrndx"):
        facts[f"header {key}"] = header[key]
    facts["header first sections"] = [section.name for section in view.order[:5]]
    facts["segments"] = [describe_segment(view, segment) for segment in view.file.iter_segments()]
    facts["call graph"] = view.call_graph()
    for name, section in view.sections.items():
        facts |= describe_section(view, name, section)
    entries = struct.iter_unpack("<4xBB18x", view.sections[".symtab"].data())
    for symbol, (info, other) in zip(view.table, entries, strict=True):
        if symbol.name:
            facts[f"symbol {symbol.name}"] = (info, other, view.home(symbol))
            facts[f"extent of {symbol.name}"] = (symbol["st_value"], symbol["st_size"])
    return facts


def describe_segment(view, segment):
    """Its kind, and the kinds of section that it holds."""
    start, end = segment["p_offset"], segment["p_offset"] + segment["p_filesz"]
    held = {
        re.sub(r"(\.text|constant0)\..*", r"\1", re.sub(r"constant[234].*", "constant", name))
        for name, section in view.sections.items()
        if start <= section["sh_offset"] < end and section["sh_type"] != "SHT_NOBITS" and section["sh_size"]
    }
    return segment["p_type"], segment["p_flags"], segment["p_vaddr"], segment["p_align"], held


def describe_section(view, name, section):
    if section["sh_type"] == "SHT_RELA" and not section["sh_size"]:
        return {f"empty {name}": True}
    owner = section["sh_info"]
    if section["sh_flags"] & 0x40:
        owner = view.order[owner].name
    elif name.startswith(".text."):
        owner = view.table[owner].name
    elif name == ".symtab":
        owner = None
    link = view.order[section["sh_link"]].name
    facts = {f"section {name}": (section["sh_type"], section["sh_flags"], link, owner, section["sh_entsize"])}
    facts[f"alignment of {name}"] = section["sh_addralign"]
    if section["sh_type"] in INFO_TYPES:
        facts |= describe_attributes(view, name)
    elif section["sh_type"] == "SHT_RELA":
        facts[f"relocations {name}"] = view.relocations(name.removeprefix(".rela"))
    elif section["sh_type"] == "SHT_NOBITS":
        facts[f"size of {name}"] = section["sh_size"]
    elif section["sh_type"] in ("SHT_PROGBITS", "SHT_NOTE") and not name.startswith(".text."):
        facts[f"contents of {name}"] = section.data()
    return facts


def describe_attributes(view, section):
    facts = {}
    for name, values in view.attributes(section).items():
        if section == ".nv.info":
            facts |= {f"attribute {name:#04x} of {function}": value for function, value in view.figures(name).items()}
            continue
        if name == 0x0A:
            values = [(view.table[symbol].name, place) for symbol, place in values]
        elif name == 0x0F:
            values = sorted(view.table[symbol].name for symbol in values[0])
        facts[f"attribute {name:#04x} of {section.removeprefix('.nv.info.')}"] = values
    return facts


@pytest.mark.parametrize("sm", [90, 110, 120])
def test_the_symbol_table_counts_past_its_last_local_symbol(sm):
    name = sorted(KERNELS.glob("*.cu"))[0].stem
    for blob in (kernels(name, sm, "13.0"), port(kernels(name, 86, "12.9"), sm)[0]):
        table = View(blob).sections[".symtab"]
        places = [at for at, symbol in enumerate(table.iter_symbols()) if symbol["st_info"]["bind"] == "STB_LOCAL"]
        assert table["sh_info"] == places[-1] + 1
