"""CUDA's error codes. The runtime and the driver number them alike."""

from enum import IntEnum


class Status(IntEnum):
    """Named as the driver names them, where it has them."""

    runtime_name: str
    text: str

    def __new__(cls, code: int, runtime_name: str = "", text: str = "") -> "Status":
        member = int.__new__(cls, code)
        member._value_, member.text = code, text
        member.runtime_name = f"cudaError{runtime_name}" if code else "cudaSuccess"
        return member

    SUCCESS = 0, "", "no error"
    INVALID_VALUE = 1, "InvalidValue", "invalid argument"
    OUT_OF_MEMORY = 2, "MemoryAllocation", "out of memory"
    NOT_INITIALIZED = 3, "InitializationError", "initialization error"
    INVALID_CONFIGURATION = 9, "InvalidConfiguration", "invalid configuration argument"
    INVALID_PITCH = 12, "InvalidPitchValue", "invalid pitch argument"
    INVALID_SYMBOL = 13, "InvalidSymbol", "invalid device symbol"
    INVALID_DIRECTION = 21, "InvalidMemcpyDirection", "invalid copy direction for memcpy"
    INVALID_FUNCTION = 98, "InvalidDeviceFunction", "invalid device function"
    NO_DEVICE = 100, "NoDevice", "no CUDA-capable device is detected"
    INVALID_DEVICE = 101, "InvalidDevice", "invalid device ordinal"
    INVALID_IMAGE = 200, "InvalidKernelImage", "device kernel image is invalid"
    INVALID_CONTEXT = 201, "DeviceUninitialized", "invalid device context"
    NO_BINARY_FOR_GPU = 209, "NoKernelImageForDevice", "no kernel image is available for execution on the device"
    UNSUPPORTED_LIMIT = 215, "UnsupportedLimit", "limit is not supported on this architecture"
    INVALID_PTX = 218, "InvalidPtx", "a PTX JIT compilation failed"
    JIT_COMPILER_NOT_FOUND = 221, "JitCompilerNotFound", "PTX JIT compiler library not found"
    FILE_NOT_FOUND = 301, "FileNotFound", "file not found"
    INVALID_HANDLE = 400, "InvalidResourceHandle", "invalid resource handle"
    NOT_FOUND = 500, "SymbolNotFound", "named symbol not found"
    NOT_READY = 600, "NotReady", "device not ready"
    ILLEGAL_ADDRESS = 700, "IllegalAddress", "an illegal memory access was encountered"
    LAUNCH_OUT_OF_RESOURCES = 701, "LaunchOutOfResources", "too many resources requested for launch"
    ASSERT = 710, "Assert", "device-side assert triggered"
    HOST_MEMORY_ALREADY_REGISTERED = (
        712,
        "HostMemoryAlreadyRegistered",
        "part or all of the requested memory range is already mapped",
    )
    HOST_MEMORY_NOT_REGISTERED = (
        713,
        "HostMemoryNotRegistered",
        "pointer does not correspond to a registered memory region",
    )
    ILLEGAL_INSTRUCTION = 715, "IllegalInstruction", "an illegal instruction was encountered"
    MISALIGNED_ADDRESS = 716, "MisalignedAddress", "misaligned address"
    LAUNCH_FAILED = 719, "LaunchFailure", "unspecified launch failure"
    COOPERATIVE_LAUNCH_TOO_LARGE = 720, "CooperativeLaunchTooLarge", "too many blocks in cooperative launch"
    NOT_SUPPORTED = 801, "NotSupported", "operation not supported"
    UNKNOWN = 999, "Unknown", "unknown error"

    @property
    def driver_name(self) -> str:
        return f"CUDA_ERROR_{self.name}" if self else "CUDA_SUCCESS"


# What the driver says where it lacks the runtime's code.
IN_THE_DRIVER = {
    Status.INVALID_CONFIGURATION: Status.INVALID_VALUE,
    Status.INVALID_PITCH: Status.INVALID_VALUE,
    Status.INVALID_SYMBOL: Status.NOT_FOUND,
    Status.INVALID_DIRECTION: Status.INVALID_VALUE,
    Status.INVALID_FUNCTION: Status.INVALID_HANDLE,
}


class Failure(Exception):
    """A call fails as it would on a card."""

    def __init__(self, status: Status) -> None:
        super().__init__(status.text)
        self.status = status


class Lacking(Exception):
    """A card would do this, and the stand-in cannot. The message completes the call's name."""


def require(condition: object, status: Status = Status.INVALID_VALUE) -> None:
    if not condition:
        raise Failure(status)
