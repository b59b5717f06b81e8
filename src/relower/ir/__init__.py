"""A small typed SSA form, with a builder, a printer, a verifier, an interpreter and a reader of LLVM IR."""

from relower.ir.arrays import Array
from relower.ir.builder import Builder
from relower.ir.function import Block, Function, Instruction, Program
from relower.ir.interpreter import interpret
from relower.ir.llvm.files import read_llvm
from relower.ir.memory import Memory
from relower.ir.ops import Condition, Op
from relower.ir.printer import show
from relower.ir.shaders import Interpolation, ShaderBuilder
from relower.ir.types import F16, F32, F64, FLAGS, I1, I8, I16, I32, I64, POINTER, Type
from relower.ir.values import Constant, Parameter, Space, Symbol, Value, constant
from relower.ir.verifier import verify

__all__ = [
    "F16", "F32", "F64", "FLAGS", "I1", "I8", "I16", "I32", "I64", "POINTER",
    "Array", "Block", "Builder", "Condition", "Constant", "Function", "Instruction", "Interpolation", "Memory", "Op",
    "Parameter", "Program", "ShaderBuilder", "Space", "Symbol", "Type", "Value",
    "constant", "interpret", "read_llvm", "show", "verify",
]  # fmt: skip
