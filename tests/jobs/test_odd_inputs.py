"""Valid input off the main road."""

import os
import struct
import subprocess
from pathlib import Path

import lz4.block
import pytest

import relower
from tests.containers import judges, samples
from tests.containers.judges import architectures, entries
from tests.containers.samples import cubin, entry, fatbin, library, ptx_entry
from tests.jobs.commands import in_empty_folder, port, run, save, writes_nothing  # noqa: F401
from tools import toolchain

SPECIFIC, FAMILY = 0x11 | 1 << 20, 0x11 | 1 << 21


def refused(sm=86):
    return entry(samples.with_unknown_instruction(cubin(sm)), sm)


@pytest.mark.parametrize(
    "make",
    [
        lambda: library(extra="int plain;"),
        lambda: library(extra='const char hip[] __attribute__((section(".hip_fatbin"))) = "__CLANG_OFFLOAD_BUNDLE__";'),
        lambda: b"\xcf\xfa\xed\xfe" + bytes(100),
        lambda: toolchain.ptx(samples.SOURCE % 1),
        lambda: samples.wheel(Path("w"), {"demo/k.cu": samples.SOURCE.encode()}).read_bytes(),
    ],
)
def test_no_cuda_machine_code(make):
    assert "nothing to port" in writes_nothing(make(), 0)


def test_ptx_only():
    assert "the driver compiles" in writes_nothing(library(fatbin(ptx_entry(52))), 0, "--force")


def test_usable_ptx_is_not_hidden_unless_forced():
    blob = fatbin(86, ptx_entry(86))
    assert "the driver compiles" in writes_nothing(blob, 0)
    assert architectures(port(blob, "--force")[0]) == [86, 86, 120]


def test_ptx_that_is_older_than_the_code_or_for_one_card_only():
    output, _, printed = port(fatbin(86, ptx_entry(50)))
    assert architectures(output) == [86, 50, 120]
    assert "compute_50) is older" in printed
    assert architectures(port(fatbin(86, ptx_entry(90, SPECIFIC)))[0]) == [86, 90, 120]
    assert "the driver compiles" in writes_nothing(fatbin(86, ptx_entry(90, SPECIFIC)), 0, to="sm_90")
    assert architectures(port(fatbin(86, ptx_entry(100)), to="sm_90")[0]) == [86, 100, 90]


@pytest.mark.parametrize("options", [[], ["--force"]])
def test_it_already_has_the_target(options):
    assert "already has code for sm_120" in writes_nothing(fatbin(86, 120), 0, *options)
    assert "already has code for sm_120" in writes_nothing(cubin(120), 0, *options)


@pytest.mark.parametrize("make", [cubin, fatbin, library, samples.dll])
def test_our_own_output_again(make):
    printed = writes_nothing(port(make())[0], 0)
    assert f"by relower {relower.__version__}" in printed
    assert "warning" not in printed


def test_our_own_wheel_again():
    run("port", samples.wheel(Path("in")), "--to", "120", "-o", "once")
    assert "already ported" in writes_nothing(next(Path("once").iterdir()), 0)


@pytest.mark.parametrize("make", [lambda blob: blob, library, samples.dll])
def test_an_older_versions_images_are_replaced(make):
    current = port(fatbin())[0]
    mark = relower.__version__.encode()
    older = entries(current)[-1].content.replace(b"version=" + mark, b"version=" + b"0" * len(mark))
    blob = make(fatbin(75, 86, entry(lz4.block.compress(older, store_size=False), 120, flags=0x2011, size=len(older))))
    output = port(blob)[0]
    found = (
        [output]
        if output[:1] == b"P"
        else judges.wrapped_in_dll(output)
        if output[:2] == b"MZ"
        else judges.registered(output)
    )
    assert found == [current]


def test_force_replaces_our_own_images_and_a_second_target_joins_them():
    once = port(library())[0]
    assert port(once, "--force")[0] == once
    assert [architectures(each) for each in judges.registered(port(once, to="sm_121")[0])] == [[75, 86, 120, 121]]


@pytest.mark.parametrize("flags", [0x11, FAMILY])
def test_nvidias_sm_120_code_serves_sm_121(flags):
    blob = fatbin(86, entry(cubin(120), 120, flags=flags))
    assert "already has code" in writes_nothing(blob, 0, to="sm_121")
    assert architectures(port(blob, "--force", to="sm_121")[0]) == [86, 120, 121]


def test_sm_120a_code_does_not_serve_sm_121():
    assert architectures(port(fatbin(86, entry(cubin(120), 120, flags=SPECIFIC)), to="sm_121")[0]) == [86, 120, 121]


@pytest.mark.parametrize(
    ("make", "has"),
    [
        (lambda: fatbin(entry(cubin(75), 70), 75), "sm_70, sm_75"),
        (lambda: cubin(75), "sm_75"),
        (lambda: library(fatbin(entry(cubin(90), 90, flags=SPECIFIC), 100)), "sm_90a, sm_100"),
    ],
)
def test_only_older_or_only_newer_code(make, has):
    assert f"only {has}, and relower ports from sm_86, sm_80, sm_89, sm_87" in writes_nothing(make(), 1)


@pytest.mark.parametrize(
    ("make", "source"),
    [
        (lambda: fatbin(80, 86, 89), "sm_86"),
        (lambda: fatbin(87, 89), "sm_89"),
        (lambda: fatbin(80, refused(86), 89), "sm_80"),
        (lambda: library(fatbin(80, 86), fatbin(80, refused(86))), "sm_80"),
        (lambda: library(fatbin(80, 86), fatbin(80)), "sm_80 and sm_86"),
        (lambda: library(fatbin(80), fatbin(75, 80, 86), fatbin(89)), "sm_80 and sm_86 and sm_89"),
    ],
)
def test_one_card_for_a_whole_library_and_the_next_if_it_fails(make, source):
    _, report, printed = port(make())
    assert {kernel["source"] for kernel in report["kernels"]} == set(source.split(" and "))
    assert f"from {source}" in printed


def test_a_library_with_no_one_card_for_all_its_fatbins():
    blob = library(fatbin(80), fatbin(87), fatbin(89))
    assert "MixedSources" in writes_nothing(blob, 1)
    assert list(map(architectures, judges.registered(port(blob, "--partial")[0]))) == [[80, 120], [87], [89, 120]]


def test_only_the_fatbins_that_need_it_are_ported():
    output, _, printed = port(library(fatbin(86), fatbin(86, ptx_entry(86)), fatbin(75), fatbin(86, 120)))
    assert list(map(architectures, judges.registered(output))) == [[86, 120], [86, 86], [75], [86, 120]]
    assert "1 fatbin with only sm_75 will not run" in printed


def test_two_cubins_of_one_architecture_in_a_fatbin():
    added = entries(port(samples.nvidia_fatbin([(86, cubin(86, 1), b"one.cu"), (86, cubin(86, 2), b"two.cu")]))[0])[2:]
    assert [each.raw[64:70] for each in added] == [b"one.cu", b"two.cu"]
    assert [each.content for each in added] == [relower.port_bytes(cubin(86, n), "sm_120") for n in (1, 2)]


def test_one_kernel_that_cannot_be_ported():
    blob = library(fatbin(86), fatbin(refused()))
    line = writes_nothing(blob, 1)
    assert "UnknownInstruction" in line
    assert "add: " in line
    assert "--partial" in line
    output, report, printed = port(blob, "--partial")
    assert report["totals"] == {"kernels": 4, "ported": 3, "refused": 1}
    assert "1 refused, UnknownInstruction" in printed
    save("partial.cubin", entries(judges.registered(output)[1])[-1].content)
    listing = subprocess.check_output([toolchain.BIN / "nvdisasm", "partial.cubin"], text=True)
    assert listing.count("BPT.TRAP") == 1


@pytest.mark.parametrize("source", ["", "__device__ int counter = 3; __constant__ int table[2] = {1, 2};"])
def test_a_cubin_that_is_empty_or_has_only_data(source):
    blob = fatbin(entry(toolchain.cubin(source, 86, toolkit="12.9"), 86))
    output, report, _ = port(blob)
    judges.assert_grown([blob], [output], [120])
    assert report["kernels"] == []


def test_a_library_of_relocatable_device_code():
    original = samples.nvcc_library("-rdc=true")
    output, report, _ = port(original)
    judges.assert_grown(judges.registered(original), judges.registered(output), [120])
    assert report["totals"]["kernels"] == 2
    assert judges.section(output, "__nv_relfatbin").data() == judges.section(original, "__nv_relfatbin").data()


def test_the_empty_device_link_of_an_ordinary_nvcc_library_does_not_count():
    assert "the driver compiles" in writes_nothing(samples.nvcc_library("-gencode=arch=compute_86,code=compute_86"), 0)


def test_an_unknown_extern_such_as_a_device_side_launch():
    blob = toolchain.cubin("__global__ void k(void** p) { *p = malloc(8); }", 86).replace(b"\0malloc\0", b"\0launch\0")
    assert "'launch' from outside" in writes_nothing(blob, 1)


def test_a_debug_build():
    blob = fatbin(entry(toolchain.assemble(toolchain.ptx(samples.SOURCE % 1, 86, "-G"), 86, "-g"), 86))
    assert "debug build" in writes_nothing(blob, 1, "--partial")


def test_a_build_with_line_tables():
    blob = toolchain.assemble(toolchain.ptx(samples.SOURCE % 1, 86, "-lineinfo"), 86, "-lineinfo")
    output, _, printed = port(blob)
    assert judges.section(blob, ".debug_line") is not None
    assert judges.section(output, ".debug_line") is None
    assert "no line tables" in printed


@pytest.mark.parametrize("options", [[], ["--only-target"]])
def test_lto_scrambled_and_unknown_entries_are_copied(options):
    odd = [entry(b"lto", 86, kind=8, flags=0x10011), entry(b"?", 86, kind=0x40), entry(b"?", 86, flags=0x11 | 1 << 40)]
    output, _, printed = port(fatbin(*odd, 86), *options)
    assert [each.raw for each in entries(output)[:3]] == odd
    assert architectures(output)[-1] == 120
    assert "3 images of LTO IR or of an unknown kind left unread" in printed


def test_concatenated_entries():
    def grouped(*sms):
        return samples.nvidia_fatbin([(sm, cubin(sm), b"k") for sm in sms], "-concat", "-compress-all")

    assert {each.kind for each in entries(grouped(86, 120))} == {0x100}
    assert "already has code" in writes_nothing(grouped(86, 120), 0)
    output = port(grouped(80, 86))[0]
    judges.assert_grown([grouped(80, 86)], [output], [120])
    assert entries(output)[-1].content == relower.port_bytes(cubin(86), "sm_120")


def test_an_unknown_abi_attribute_or_relocation():
    assert "9" in writes_nothing(cubin()[:8] + b"\x09" + cubin()[9:], 1).partition("ABI")[2]
    blob = bytearray(cubin())
    info = judges.section(cubin(), ".nv.info.add")
    blob[info["sh_offset"] + info.data().index(b"\x04\x1c") + 1] = 0xEE
    assert "0xee" in writes_nothing(bytes(blob), 1)
    original = toolchain.cubin("__device__ int x; __global__ void k() { x++; }", 86, toolkit="12.9")
    blob = bytearray(original)
    struct.pack_into("<I", blob, judges.section(original, ".rel.nv.constant4")["sh_offset"] + 8, 99)
    assert "relocation 99" in writes_nothing(bytes(blob), 1)


def test_a_refused_cubin_gets_no_image_and_its_kernels_are_counted():
    debug = entry(toolchain.assemble(toolchain.ptx(samples.SOURCE % 1, 86, "-G"), 86, "-g"), 86)
    output, report, _ = port(library(fatbin(86), fatbin(debug)), "--partial")
    assert list(map(architectures, judges.registered(output))) == [[86, 120], [86]]
    assert report["totals"] == {"kernels": 4, "ported": 2, "refused": 2}


def test_magic_by_chance():
    chance = "const unsigned long chance[] = {0x00100001BA55ED50, 64, 0x1466243B1, 12345, 0};"
    judges.assert_grown([fatbin()], judges.registered(port(library(fatbin(), extra=chance))[0]), [120])
    assert "nothing to port" in writes_nothing(library(extra=chance), 0)


def test_a_library_with_no_section_headers_and_no_note():
    output, _, printed = port(samples.without_sections(library(flags="-shared -fPIC -Wl,--build-id=none")))
    judges.assert_grown([fatbin()], judges.registered(output), [120])
    assert "`strip`" in printed


def test_a_renamed_wheel():
    run("port", samples.wheel(Path()).rename("demo-1.0-py3-none-any (1).whl"), "--to", "120")
    assert os.listdir("relowered") == ["demo-1.0+relower.sm120-py3-none-any.whl"]


def test_members_are_told_by_content_and_nvidias_are_left_alone():
    changed = {"libx.so.1.2": library(), "x.pyd": samples.dll(), "data/kernels.bin": fatbin()}
    kept = {
        "text.so": b"text",
        "libs/libcublas-0a1b.so.11": library(),
        "cudnn64_8.dll": samples.dll(),
        "k.cubin": cubin(),
    }
    printed = run("port", samples.wheel(Path(), changed | kept), "--to", "120").stdout
    members = judges.wheel_members(next(Path("relowered").iterdir()))
    assert {name for name, content in (changed | kept).items() if members[name] != content} == changed.keys()
    for text in ("libs/libcublas-0a1b.so.11", "k.cubin", "card too: cuBLAS, cuDNN"):
        assert text in printed


def test_a_filter_for_a_wheel_of_many_variants():
    files = {f"demo/libk_cuda{version}.so": library() for version in (117, 118, 121)}
    run("port", samples.wheel(Path(), files), "--to", "120", "--include", "*cuda118*")
    members = judges.wheel_members(next(Path("relowered").iterdir()))
    assert [name for name in files if members[name] != library()] == ["demo/libk_cuda118.so"]


def test_a_signed_dll():
    signed = samples.dll(certificate=b"a certificate...")
    assert "--remove-signature" in writes_nothing(signed, 1)
    output, _, printed = port(signed, "--remove-signature")
    assert b"certificate" not in output
    assert "signature no longer holds" in printed


def test_a_folder_with_link_loops_and_several_links_to_one_file():
    save("app/lib/libk.so.1.2", library()).chmod(0o750)
    save("app/notes.txt", b"text")
    samples.write_zip(Path("app/data.npz"), {"a.npy": b""})
    os.link("app/lib/libk.so.1.2", "app/lib/hard.so")
    for link, target in {"lib/libk.so.1": "libk.so.1.2", "lib/up": "..", "self": "self", "gone": "none"}.items():
        os.symlink(target, f"app/{link}")
    os.mkfifo("app/pipe")
    for _ in range(2):  # the output folder is inside the input
        run("port", "app", "--to", "120", "-o", "app/out", "--overwrite")
    ported = (0o100750, relower.port_bytes(library(), "sm_120"))
    found = {name: value for name, value in judges.tree(Path("app/out")).items() if value[1]}
    assert found == {"lib/libk.so.1.2": ported, "lib/hard.so": ported, "lib/libk.so.1": (0o120777, "libk.so.1.2")}


def test_host_code_that_checks_the_generation():
    assert "heuristic" in port(library(fatbin(), extra='const char check[] = "Expected is_sm80 to be true";'))[2]
    assert "heuristic" not in port(library())[2]
