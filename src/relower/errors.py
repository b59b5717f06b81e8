"""The errors that callers may catch, and the stable codes of refusals."""

from enum import StrEnum

__all__ = ["BadInput", "Reason", "Refused", "RelowerError", "Unavailable"]


class Reason(StrEnum):
    """Why valid input was not ported. The values appear in reports, so they never change."""

    # One kernel
    UNKNOWN_INSTRUCTION = "UnknownInstruction"
    GONE_ON_TARGET = "GoneOnTarget"
    UNKNOWN_CONSTANT = "UnknownConstant"
    NO_FREE_REGISTER = "NoFreeRegister"
    NO_FREE_PAIR = "NoFreePair"
    NO_FREE_SCOREBOARD = "NoFreeScoreboard"
    SHARED_OFFSET = "SharedOffset"
    SHARED_POINTER = "SharedPointer"
    ATOMIC_OFFSET = "AtomicOffset"
    BRANCH_TARGET = "BranchTarget"
    RETURN_ADDRESS = "ReturnAddress"
    JUMP_TABLE = "JumpTable"
    EXTERNAL_CALL = "ExternalCall"
    FACT_OF_SOURCE_CARD = "FactOfSourceCard"

    # One kernel, whose port failed a check
    HAZARD = "Hazard"
    UNPROVEN_FORM = "UnprovenForm"
    NOT_EQUIVALENT = "NotEquivalent"

    # A whole cubin
    UNKNOWN_ATTRIBUTE = "UnknownAttribute"
    UNKNOWN_RELOCATION = "UnknownRelocation"
    UNSUPPORTED_CUBIN = "UnsupportedCubin"
    HIDES_CODE = "HidesCode"
    SHARED_PROBE = "SharedProbe"

    # A whole file
    UNSUPPORTED_ARCHITECTURE = "UnsupportedArchitecture"
    UNSUPPORTED_FILE = "UnsupportedFile"
    MIXED_SOURCES = "MixedSources"
    SIGNED = "Signed"
    CHANGED_SINCE = "ChangedSince"

    # A whole environment
    MISSING_SYMBOL = "MissingSymbol"

    # Compiling LLVM IR, and running it
    UNSUPPORTED_IR = "UnsupportedIR"
    LOCAL_STORE_FULL = "LocalStoreFull"
    MACHINE_FAULT = "MachineFault"


class RelowerError(Exception):
    """The base of every error that relower raises on purpose."""


class BadInput(RelowerError):
    """The input is damaged, or is not what it should be."""


class Unavailable(RelowerError):
    """The machine lacks what the job needs, such as a GPU."""


class Refused(RelowerError):
    """The input is valid, but cannot be lowered with certainty."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"
