"""Which libraries get a stand-in, cuBLAS's products, and the command itself."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.containers.samples import cubin, require
from tests.jobs.commands import run, save
from tests.standin.support import HERE, RUNTIMES, compile_c, empty_library
from tools.toolchain import NVIDIA


def python(code):
    return sys.executable, "-S", "-c", f"from ctypes import *\n{code}"


def test_numpy_answers_for_cublas(emulate):
    script = HERE / "blas_script.py"
    names = set(re.findall(r"\bcublas\w+", script.read_text()))
    libraries = [empty_library(f"lib{name}.so.12", *names) for name in ("cublas", "cublasLt")]
    ran = emulate(sys.executable, script, RUNTIMES[11], *libraries)
    assert ran.report["answered_by_numpy"]["cublasLtMatmul"] == 4
    assert ran.report["unsupported"] == {"cublasDtrsm_v2": 1, "cublasLtMatmul": 1}
    assert "cuBLAS calls that NumPy answered: 9" in ran.said


@pytest.mark.parametrize("name", ["libcudnn-0123abcd.so.8", "libcudnn.0123abcd.so.8"])
def test_a_closed_library_fails_by_name_and_tells_its_own_version(emulate, name):
    library = empty_library(name, "cudnnCreate", "cudnnGetVersion")
    source = 'int main() { printf("%d %d", cudnnCreate(), cudnnGetVersion()); }'
    ran = emulate(compile_c("program", source, library, "-Wl,-rpath,$ORIGIN"))
    assert (ran.out, ran.err, ran.report["unsupported"]) == ("9 77", "", {"cudnnCreate": 1})


def test_no_path_leads_to_an_installed_driver(emulate):
    driver, nvml = empty_library("libcuda.so.580.1", "cuInit"), empty_library("libnvidia-ml.so.1", "nvmlInit_v2")
    code = f"print(CDLL('{driver}').cuInit(0), CDLL('./{nvml.name}').nvmlInit_v2(), CDLL('libcuda.so').cuGraphCreate())"
    assert emulate(*python(code)).out == "0 0 801\n"


def test_nvrtc_is_the_real_one(emulate):
    code = f"""
CDLL("{NVIDIA}/cu13/lib/libnvrtc-builtins.so.13.0")
nvrtc, program, size = CDLL("{NVIDIA}/cu13/lib/libnvrtc.so.13"), c_void_p(), c_size_t()
assert not nvrtc.nvrtcCreateProgram(byref(program), b"__global__ void k() {{}}", b"k.cu", 0, None, None)
assert not nvrtc.nvrtcCompileProgram(program, 0, None) and not nvrtc.nvrtcGetPTXSize(program, byref(size))
print(size.value > 100)"""
    ran = emulate(*python(code))
    assert (ran.out, ran.report["notes"]) == ("True\n", [])


def test_the_stubs_for_aarch64_pass_arguments_from_registers_and_the_stack(emulate, monkeypatch):
    require("aarch64-linux-gnu-gcc", "qemu-aarch64")
    monkeypatch.setenv("CC", "aarch64-linux-gnu-gcc")
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    source = """
    #include <dlfcn.h>
    #define CALL(name) ((int (*)())dlsym(dlopen("libcuda.so.1", RTLD_NOW), #name))
    int main() {
      long context, module, kernel, p;
      float numbers[3] = {0};
      CALL(cuInit)(0), CALL(cuCtxCreate_v2)(&context, 0, 0);
      CALL(cuMemAlloc_v2)(&p, 12L), CALL(cuMemsetD8_v2)(p, 0, 12L);
      CALL(cuModuleLoad)(&module, "k.cubin"), CALL(cuModuleGetFunction)(&kernel, module, "add");
      CALL(cuLaunchKernel)(kernel, 1, 1, 1, 2, 1, 1, 0, 0L, (void*[]){&p}, 0L), CALL(cuMemcpyDtoH_v2)(numbers, p, 12L);
      return 10 * numbers[1] + numbers[2];
    }"""
    save("k.cubin", cubin(86, 4))
    subprocess.run(["aarch64-linux-gnu-gcc", save("main.c", source.encode())], check=True)
    emulate("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "a.out", to="sm_86", code=40)


def test_a_damaged_library_is_named(emulate):
    ran = emulate(*python(f"CDLL('./{save('libcudart.so.12', b'damaged')}')"), code=1)
    assert "libcudart.so.12 gets no stand-in, and is not loaded: not an ELF file" in ran.said


def test_the_exit_code_and_the_words_are_the_commands(emulate):
    ran = emulate("sh", "-c", 'echo "$1"; exit 42', "sh", "--to $HOME é", code=42)
    assert (ran.out, ran.report["command"][-1]) == ("--to $HOME é\n", "--to $HOME é")
    emulate("sh", "-c", "kill -9 $$", code=137)


def test_a_long_temporary_folder_does(emulate, monkeypatch):
    (folder := Path('a "long", ' + "é" * 40).absolute()).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(folder))
    assert emulate(*python("print(CDLL('libcuda.so.1').cuInit(0))")).out == "0\n"
    assert not list(folder.iterdir())
    (longer := folder / ("x" * 150)).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(longer))
    assert "set TMPDIR" in run("emulate", "--to", "120", "true", code=3).stderr


@pytest.mark.parametrize(
    ("words", "compiler", "code", "message"),
    [
        (["--to", "sm_75", "--", "true"], "cc", 2, "unknown target"),
        (["--to", "120", "--report", ".", "--", "true"], "cc", 2, "is a directory"),
        (["--to", "120", "--", "./absent"], "cc", 2, "./absent: No such file"),
        (["--to", "120", "--", "true"], "absent-cc", 3, "needs a C compiler"),
        (["--to", "120", "--", "true"], "false", 3, "cannot build"),
    ],
)
def test_what_cannot_start_is_one_line(emulate, monkeypatch, words, compiler, code, message):
    monkeypatch.setenv("CC", compiler)
    (line,) = run("emulate", *words, code=code).stderr.splitlines()
    assert message in line
