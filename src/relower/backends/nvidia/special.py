"""PTX's special registers."""

from relower.arch import Target
from relower.backends.nvidia.natives import effect, native, read_bank
from relower.ir.builder import Builder
from relower.ir.function import Function, Instruction
from relower.ir.ops import Op
from relower.ir.terms import Term
from relower.ir.types import I32
from relower.ir.values import Value, constant

PREFIX = "llvm.nvvm.read.ptx.sreg."
_STEADY = {f"{name}.{axis}": f"{name}.{axis}".upper() for name in ("tid", "ctaid") for axis in "xyz"} | {
    "laneid": "LANEID"
}
_STEADY |= {f"lanemask.{test}": f"{test.upper()}MASK" for test in ("eq", "lt", "le", "gt", "ge")}
_CHANGING = {
    "clock": "CS2R.32 {0}, SR_CLOCKLO",
    "clock64": "CS2R {0}, SR_CLOCKLO",
    "globaltimer": "CS2R {0}, SR_GLOBALTIMERLO",
    "globaltimer_lo": "CS2R.32 {0}, SR_GLOBALTIMERLO",
    "smid": "S2R {0}, SR_VIRTUALSMID",
}
_ENVIRONMENT = {f"envreg{number}": I32.size * number for number in range(16)}


def read_special(build: Builder, call: Instruction, machine: Target) -> Value:
    name = call.attributes["callee"].removeprefix(PREFIX)
    size, _, axis = name.partition(".")
    if name in _STEADY:
        return native(build, f"S2R {{0}}, SR_{_STEADY[name]}", I32)
    if name in _CHANGING:
        return effect(build, _CHANGING[name], call.types)[0]
    sizes = {"ntid": machine.bank0.block_size, "nctaid": machine.bank0.grid_size}
    if size in sizes and axis in ("x", "y", "z"):
        return read_bank(build, I32, sizes[size] + I32.size * "xyz".index(axis))
    if name in _ENVIRONMENT:
        return _by_cluster(build, machine, machine.bank0.first_environment + _ENVIRONMENT[name])
    if name == "dynamic_smem_size":
        return _by_cluster(build, machine, machine.bank0.dynamic_shared_size)
    if name == "warpsize":
        return constant(I32, 32)
    if name == "warpid":
        return (Term(build, effect(build, "S2R {0}, SR_VIRTID", [I32])[0]) >> 8 & 0x7F).value
    # Cooperative groups read some that few kernels go on to use.
    return build.op(Op.NATIVE, type=call.result.type, text="", unknown=name)


def refuse_unknown_registers(function: Function) -> None:
    for each in function.instructions():
        if "unknown" in each.attributes:
            raise each.refusal(f"the special register %{each.attributes['unknown']} is not supported")


def _by_cluster(build: Builder, machine: Target, offset: int) -> Value:
    if not machine.bank0.cluster_stride:
        return read_bank(build, I32, offset)
    distance = Term(build, native(build, "CS2R.32 {0}, SR_CgaSize", I32)) * machine.bank0.cluster_stride
    return native(build, f"LDC {{0}}, c[0x0][{{1}}+{offset:#x}]", I32, distance.value)
