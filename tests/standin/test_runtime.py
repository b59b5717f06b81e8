"""A program that nvcc built, on the stand-in runtime."""

import ctypes
from functools import cache
from pathlib import Path

import pytest

import relower
from relower.standin.status import Status
from tests.containers.samples import require
from tests.jobs.commands import save
from tests.standin.support import HERE, RUNTIMES, compile_c
from tools import toolchain

CODE = "-gencode=arch=compute_86,code=sm_86"
FOLDER = RUNTIMES[13].parent


@cache
def built(to=None):
    require("g++")
    if to:
        return relower.port_bytes(built(), to=to)
    linking = ("-cudart=none", f"-L{FOLDER}", "-l:libcudart.so.13", f"-Xlinker=-rpath={FOLDER}")
    return toolchain.nvcc((HERE / "program.cu").read_text(), CODE, *linking)


def saved(content):
    save("program", content).chmod(0o755)
    return "./program"


def test_a_program_fails_before_the_port_and_runs_after_it(emulate):
    before = emulate(saved(built()), "first", code=7)
    assert before.out == "no kernel image is available for execution on the device\n"
    assert f"{Path('program').absolute()} has code with no image for sm_120: it holds sm_86" in before.said
    assert (before.report["kernels"], before.report["exit_code"]) == ([], 7)
    assert emulate("./program", "first", to="sm_89").report["kernels"][0]["image"] == "sm_86"

    after = emulate(saved(built("sm_120")), "first")
    assert after.out == "3\n"
    kernel = {"name": "_Z5scalePii", "demangled": "scale(int*, int)", "image": "sm_120", "origin": "ported"}
    assert (after.report["format"], after.report["kernels"]) == (1, [kernel | {"count": 2, "compared": 0}])
    emulate("./program", "first", to="sm_90", code=7)


@pytest.mark.parametrize(("to", "options"), [("sm_120", ["--compare"]), ("sm_90", ["--compare"]), ("sm_120", [])])
def test_the_runtime_keeps_its_promises(emulate, to, options):
    parts = ("memory", "variables", "streams", "launches", "textures", "threads", "printing")
    ran = emulate(saved(built(to)), *parts, to=to, options=options)
    assert ran.out == "before\nthread 10 of the card\nthread 11 of the card\nafter\n"
    assert len(ran.report["kernels"]) == 9
    assert all(each["compared"] == each["count"] * len(options) for each in ran.report["kernels"])


def test_each_process_has_a_card_and_all_are_in_the_report(emulate):
    saved(built("sm_120"))
    (kernel,) = emulate("sh", "-c", "./program children & ./program first && wait $!").report["kernels"]
    assert kernel["count"] == 12


@pytest.mark.parametrize("options", [[], ["--compare"]])
def test_a_fault_has_its_code_and_fails_the_run(emulate, options):
    ran = emulate(saved(built("sm_120")), "faults", options=options, code=1)
    texts = ["an illegal memory access was encountered", "misaligned address", "device-side assert triggered"]
    assert (ran.out.splitlines(), ran.report["exit_code"], ran.report["differences"]) == (texts, 0, [])
    assert "void insist(int): block: [0,0,0], thread: [5,0,0] Assertion `threadIdx.x != n` failed." in ran.err
    assert "fault in scale(int*, int)" in ran.said and "thread (31, 0, 0)" in ran.said
    assert [each["kernel"] for each in ran.report["faults"]] == ["_Z5scalePii", "_Z5scalePii", "_Z6insisti"]


def test_a_call_that_it_lacks_fails_by_name(emulate):
    ran = emulate(saved(built()), "lacking")
    assert "cudaStreamBeginCapture is not emulated" in ran.said
    assert ran.report["unsupported"] == {"cudaStreamBeginCapture": 1}


def test_a_hidden_card_is_not_found(emulate):
    source = "int main() { int count = 5; return cudaGetDeviceCount(&count) + count; }"
    program = compile_c("count", source, RUNTIMES[13], f"-Wl,-rpath,{FOLDER}")
    emulate("env", "CUDA_VISIBLE_DEVICES=", program, code=100)
    emulate("env", "CUDA_VISIBLE_DEVICES=0", program, code=1)


def test_a_static_runtime_fails_when_it_is_first_used(emulate):
    source = "int main(int count) { return count > 1 && cudaFree(0) ? 5 : 0; }"
    program = compile_c("static", source, FOLDER / "libcudart_static.a", "-lstdc++", "-ldl", "-lpthread", "-lrt")
    assert emulate(program).report["notes"] == []
    assert f"{program} has a statically linked CUDA runtime" in emulate(program, "use", code=5).said


@pytest.mark.parametrize("major", RUNTIMES)
def test_the_properties_lie_where_the_headers_say(emulate, major):
    library = RUNTIMES[major]
    headers = [f"-I{each.parent.parent / 'include'}" for each in (library, RUNTIMES[13])]
    source = (HERE / "properties.c").read_text()
    program = compile_c("properties", source, *headers, library, f"-Wl,-rpath,{library.parent},-z,now")
    assert emulate(program, to="sm_121").out == f"CUDA {major}, 12.1, 8 GiB\n"


def test_errors_are_named_and_worded_as_the_real_runtime_does():
    from cuda.bindings.driver import CUresult

    from relower.standin.status import IN_THE_DRIVER

    real = ctypes.CDLL(RUNTIMES[13])
    real.cudaGetErrorName.restype = real.cudaGetErrorString.restype = ctypes.c_char_p
    for status in Status:
        assert status.runtime_name == real.cudaGetErrorName(status).decode()
        assert status.text == real.cudaGetErrorString(status).decode()
        assert status in IN_THE_DRIVER or status.driver_name == CUresult(status).name
