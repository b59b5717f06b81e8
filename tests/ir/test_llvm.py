import ctypes
import shutil
import subprocess

import numpy as np
import pytest
from llvmlite import binding

from relower import BadInput, Refused
from relower.ir import Memory, interpret, read_llvm
from tests.backends.connex.judges import read
from tests.backends.connex.test_examples import CLANG

DOUBLE = "; twice\ndefine i32 @k(i32 %a) {\n  %b = add i32 %a, %a\n  ret i32 %b\n}\n"
SOURCE = """
struct Entry { char tag; long long weight; short parts[3]; };
static const struct Entry entries[40] = {{1, -5, {1, 2, 3}}, {2, 1LL << 40, {4}}};
static const char text[] = "a\\\\b\\"\\n";
static const float scales[] = {0.1f, 2.5f};
__attribute__((noinline)) static long long weigh(const struct Entry *e, int i) { return e->weight * e->parts[i % 3]; }
long long k(int n) {
    long long total = 0, history[4] = {0};
    for (int i = 0; i < n; i++) {
        switch (i % 5) {
        case 0: total += weigh(&entries[i & 3], i); break;
        case 3: total ^= text[i % 6]; continue;
        default: total += (int)(scales[i & 1] * i);
        }
        history[i & 3] += total;
    }
    return total + history[n & 3];
}
"""


def saved(tmp_path, content, name="k.ll"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


@pytest.mark.skipif(not (shutil.which(CLANG) and shutil.which("gcc")), reason="needs clang and gcc")
@pytest.mark.parametrize("flags", ["-O0 -g -S", "-O2 -S", "-O2 -g -c", "-Os -c --target=armv7-linux-gnueabihf"])
def test_what_clang_writes(tmp_path, flags):
    source = saved(tmp_path, SOURCE, "k.c")
    subprocess.run(["gcc", "-shared", "-fPIC", source, "-o", tmp_path / "k.so"], check=True)
    subprocess.run(
        [CLANG, *flags.split(), "-ffp-contract=off", "-emit-llvm", source, "-o", tmp_path / "k.ir"], check=True
    )
    native = ctypes.CDLL(tmp_path / "k.so").k
    native.restype = ctypes.c_uint64
    (function,) = read_llvm(tmp_path / "k.ir").functions
    assert [interpret(function, [n]) for n in (0, 7, 50)] == [native(n) for n in (0, 7, 50)]


def test_typed_pointers_and_old_intrinsics():
    function = read("""
        define i16 @"a name"(i16* %"the array") {
          %1 = getelementptr i16, i16* %"the array", <2 x i32> <i32 2, i32 0>
          %2 = call <2 x i16> @llvm.masked.gather.v2i16.v2p0i16(<2 x i16*> %1, i32 2, <2 x i1> <i1 1, i1 1>,
                                                                <2 x i16> undef)
          %3 = call i16 @llvm.experimental.vector.reduce.add.v2i16(<2 x i16> %2)
          ret i16 %3
        }
        declare <2 x i16> @llvm.masked.gather.v2i16.v2p0i16(<2 x i16*>, i32, <2 x i1>, <2 x i16>)
        declare i16 @llvm.experimental.vector.reduce.add.v2i16(<2 x i16>)""")
    memory = Memory()
    assert function.name == "a name"
    assert interpret(function, [memory.allocate("a", np.int16([1, 20, 300]).data)], memory) == 301


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + DOUBLE.encode(),
        DOUBLE.replace("\n", "\r\n"),
        b"; caf\xe9\n" + DOUBLE.encode(),
        DOUBLE.rstrip(),
    ],
    ids=["bom", "crlf", "latin-1 comment", "no last newline"],
)
def test_files_as_editors_save_them(tmp_path, content):
    assert interpret(read_llvm(saved(tmp_path, content)).functions[0], [21]) == 42


def test_kernels_are_the_functions_that_nothing_calls(tmp_path):
    path = saved(
        tmp_path,
        DOUBLE + "".join(f"define i32 @{name}() {{\n%r = call i32 @k(i32 4)\nret i32 %r\n}}\n" for name in "ab"),
    )
    assert [(function.name, interpret(function, [])) for function in read_llvm(path).functions] == [("a", 8), ("b", 8)]
    assert [function.name for function in read_llvm(path, "k").functions] == ["k"]
    with pytest.raises(BadInput, match="no function c, only k, a, b"):
        read_llvm(path, "c")


DEBUG_INFO = '!llvm.module.flags = !{!0}\n!0 = !{i32 2, !"Debug Info Version", i32 3}\n'


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "defines no function"),
        ("int main() {}", r"line 1:1: .*int main"),
        (DOUBLE.replace("ret i32 %b", "ret i32 %c"), "line 4:11.*undefined value"),
        (DOUBLE.replace("%a, %a", "%a, %b"), "its? own value|their own value"),
        (DOUBLE.replace("%a, %a", "%a, %b") + DEBUG_INFO, "not valid LLVM IR"),
        ('@f = constant float f0x3DCCCCCD\n!0 = !{!"clang version 23.1.3"}', "use clang 22 or older"),
        (DOUBLE.encode("utf-16"), "UTF-8"),
        (binding.parse_assembly(DOUBLE).as_bitcode()[:100], "not valid LLVM IR"),
        (b"define i64 @k() {\nret i64 and (i64 1, i64 3)\n}\n; clang version 14", "try its bitcode"),
    ],
    ids=[
        "empty",
        "c",
        "undefined",
        "invalid",
        "invalid with debug information",
        "too new",
        "utf-16",
        "cut bitcode",
        "too old",
    ],
)
def test_bad_files_are_named_with_the_cause(tmp_path, content, cause):
    with pytest.raises(BadInput, match=f"k.ll .*({cause})"):
        read_llvm(saved(tmp_path, content))


def test_each_of_many_structs_has_its_own_layout():
    lines = [
        f"%p{n} = getelementptr {{[{n} x i8], i8}}, ptr null, i32 0, i32 1\n%n{n} = ptrtoint ptr %p{n} to i64\n"
        f"%s{n} = add i64 %s{n - 1}, %n{n}\n"
        for n in range(1, 60)
    ]
    function = read(f"define i64 @k(i64 %s0) {{\n{''.join(lines)}ret i64 %s59\n}}")
    assert interpret(function, [0]) == sum(range(60))


@pytest.mark.parametrize(
    "line",
    [
        "%b = load atomic i32, i32* %p monotonic, align 4",
        "%b = va_arg i32* %p, i32",
        '%b = call i32 asm "nop", "=r"()',
        "%b = load i32, i32 addrspace(3)* inttoptr (i32 8 to i32 addrspace(3)*)",
    ],
)
def test_refusals_quote_the_line_as_it_was_written(line):
    with pytest.raises(Refused) as refusal:
        read(f"\n\ndefine i32 @k(i32* %p) {{\n; a comment\n  {line}\n  ret i32 %b\n}}")
    assert str(refusal.value).endswith(f"k.ll:5: {line}")
