"""Run one piece of LLVM IR in LLVM's own JIT and on the simulated Connex-S, and compare."""

import ctypes
import re
import tempfile
from pathlib import Path

import numpy as np
from llvmlite import binding

from relower.backends.connex.compiler import compile_kernel
from relower.ir import read_llvm
from relower.jobs.compiling.running_connex import run_kernel

# LLVM may add a reassoc sum's lanes in any order. relower promises this one answer, which doubles hold exactly.
EXACT_SUM = """
define half @exact.sum.v{n}f16(half %start, <{n} x half> %lanes) {{
  %wide.start = fpext half %start to double
  %wide = fpext <{n} x half> %lanes to <{n} x double>
  %sum = call reassoc double @llvm.vector.reduce.fadd.v{n}f64(double %wide.start, <{n} x double> %wide)
  %rounded = fptrunc double %sum to half
  ret half %rounded
}}"""


def read(text, kernel=None):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "k.ll")
        path.write_text(text)
        return read_llvm(path, kernel).functions[0]


def compiled(text, lanes=None):
    return compile_kernel(read(text), lanes)


def on_connex(text, arguments, lanes=None):
    return run_kernel(compiled(text, lanes), arguments)


class Cpu:
    """The first function of `text`, which takes pointers and integers."""

    def __init__(self, text):
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        binding.load_library_permanently("libgcc_s.so.1")  # conversions of half
        text = re.sub(r"(\breassoc\b.*)@llvm\.vector\.reduce\.fadd\.(?=v\d+f16)", r"\1@exact.sum.", text)
        text = re.sub(r'(?m)^target .*|"target-\w+"="[^"]*"|\bvscale_range\([^)]*\)|\breassoc\b', "", text)
        lengths = set(re.findall(r"@exact\.sum\.v(\d+)f16", text))
        module = binding.parse_assembly(
            text + "".join(EXACT_SUM.format(n=n) for n in lengths), binding.create_context()
        )
        module.verify()
        function = next(each for each in module.functions if not each.is_declaration)
        self.result_bits = re.match(r"(?:i(\d+) )?", str(function.global_value_type))[1]
        machine = binding.Target.from_default_triple().create_target_machine(
            cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten(), opt=1
        )
        self.engine = binding.create_mcjit_compiler(module, machine)
        self.engine.finalize_object()
        self.address = self.engine.get_function_address(function.name)

    def run(self, arguments):
        arrays = {f"arg{i}": _aligned(each) for i, each in enumerate(arguments) if isinstance(each, np.ndarray)}
        values = [arrays[f"arg{i}"].ctypes.data if f"arg{i}" in arrays else each for i, each in enumerate(arguments)]
        result = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * len(values))(self.address)(*values)
        if self.result_bits:
            arrays["return"] = np.array(result).astype(f"i{int(self.result_bits) // 8}")
        return arrays


def _aligned(array):
    """A vector access without `align` promises the vector's own size."""
    room = np.zeros(array.nbytes + (1 << 15), np.uint8)
    copy = room[-room.ctypes.data % (1 << 15) :][: array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def assert_same(actual, expected):
    """Bit for bit, but any NaN for a NaN."""
    assert actual.keys() == expected.keys()
    for name, want in expected.items():
        got = actual[name]
        assert got.dtype == want.dtype
        if want.dtype.kind == "f":
            got, want = (
                np.where(np.isnan(each), np.nan, each).astype(want.dtype).view(f"u{want.itemsize}")
                for each in (got, want)
            )
        np.testing.assert_array_equal(got, want, err_msg=name)


def check(text, arguments, lanes=(32,), hosted=False, **options):
    """Returns the last run. Unless `hosted`, all vector code must be on the lanes."""
    expected, function = Cpu(text).run(arguments), read(text)
    for count in lanes:
        kernel = compile_kernel(function, count, **options)
        assert kernel.uses_host_for_vectors == hosted, kernel.remarks
        run = run_kernel(kernel, arguments)
        assert_same(run.results, expected)
    return run
