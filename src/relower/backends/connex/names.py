"""Names that are free in C or in LLVM IR, but not in C++ beside OPINCAA's headers."""

import re

from relower.backends.connex.c_library import c_library

_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield compl
    concept const const_cast consteval constexpr constinit continue decltype default defined delete do double
    dynamic_cast else enum explicit export extern false float for friend goto if inline int long main mutable namespace
    new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires
    return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
    typedef typeid typename typeof union unsigned using virtual void volatile while xor xor_eq"""
_DECLARED = """
    std opincaa connexGlobal ConnexMachine Kernel Operand Instruction ComputeLog2CVL FILE fd_set uint ulong ushort
    u_char u_short u_int u_long va_list atexit alloca"""
_TAKEN = re.compile(
    "|".join([*_KEYWORDS.split(), *_DECLARED.split()])
    + r"|_[A-Z_]\w*|\w+_t|(?i:relower)\w*|(LOG2_|MIN_|MAX_|UNSIGNED_)?(CONNEX|TYPE|INSTRUCTION|PTHREAD)_\w+"
)


def cxx_name(name: str) -> str:
    """The name itself, if C++ can declare it once any macro of that name is set aside."""
    if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and not _TAKEN.fullmatch(name) and not hasattr(c_library(), name):
        return name
    return "kernel_" + re.sub(r"\W", lambda found: f"_{ord(found[0]):x}", name, flags=re.ASCII)


def label(name: str) -> str:
    """What gives a declaration this symbol, whatever C++ calls it. Assemblers take only some names."""
    escaped = "".join(f"\\{byte:03o}" for byte in name.encode())
    return f' __asm__("{escaped}")' if re.fullmatch(r"(?!\d)[\w.$]+", name) else ""
