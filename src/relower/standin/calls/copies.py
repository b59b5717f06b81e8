"""Copies and fills. An address says where it lies, so a direction is only checked."""

import struct

from relower.standin.calls.properties import require_device
from relower.standin.context import Context
from relower.standin.dispatch import Int, Unsigned, answers
from relower.standin.status import Lacking, Status, require

_TO_DEVICE, _TO_HOST, _WITHIN_DEVICE, _BY_ADDRESS = 1, 2, 3, 4
_HOST_MEMORY, _ARRAY = 1, 3
_CHUNK = 1 << 24


def _check_direction(c: Context, to: int, source: int, direction: int) -> None:
    require(0 <= direction <= _BY_ADDRESS, Status.INVALID_DIRECTION)
    require(direction not in (_TO_DEVICE, _WITHIN_DEVICE) or c.memory.find(to))
    require(direction not in (_TO_HOST, _WITHIN_DEVICE) or c.memory.find(source))


@answers("cudaMemcpy cudaMemcpyAsync")
def copy(c: Context, to: int, source: int, size: int, direction: Int) -> None:
    if size:
        _check_direction(c, to, source, direction)
        c.memory.write(to, c.memory.read(source, size))


@answers("cuMemcpy cuMemcpyAsync cuMemcpyHtoD_v2 cuMemcpyDtoH_v2 cuMemcpyDtoD_v2")
@answers("cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemcpyDtoDAsync_v2")
def copy_by_name(c: Context, to: int, source: int, size: int) -> None:
    directions = {"HtoD": _TO_DEVICE, "DtoH": _TO_HOST, "DtoD": _WITHIN_DEVICE}
    copy(c, to, source, size, directions.get(c.call.removeprefix("cuMemcpy")[:4], _BY_ADDRESS))


@answers("cudaMemcpyPeer cudaMemcpyPeerAsync")
def copy_between_devices(c: Context, to: int, device: Int, source: int, source_device: Int, size: int) -> None:
    require_device(device | source_device)
    copy(c, to, source, size, _WITHIN_DEVICE)


@answers("cudaMemcpy2D cudaMemcpy2DAsync")
def copy_rows(
    c: Context, to: int, to_pitch: int, source: int, source_pitch: int, width: int, height: int, direction: Int
) -> None:
    require(width <= min(to_pitch, source_pitch) or not height, Status.INVALID_PITCH)
    for row in range(height if width else 0):
        copy(c, to + row * to_pitch, source + row * source_pitch, width, direction)


@answers("cuMemcpy2D_v2 cuMemcpy2DAsync_v2 cuMemcpy2DUnaligned_v2")
def copy_described_rows(c: Context, description: int) -> None:
    side = struct.Struct("QQiQQQQ")
    width, height = c.process.get(description + 2 * side.size, "2Q")
    sides: list[int] = []
    for at in (side.size, 0):
        x, y, kind, host, device, _, pitch = c.process.get(description + at, side.format)
        if kind == _ARRAY:
            raise Lacking("is not emulated for arrays")
        sides += [(host if kind == _HOST_MEMORY else device) + y * pitch + x, pitch or width]
    copy_rows(c, sides[0], sides[1], sides[2], sides[3], width, height, _BY_ADDRESS)


@answers("cudaMemcpy3D cudaMemcpy3DAsync")
def copy_planes(c: Context, description: int) -> None:
    width, height, depth, direction = c.process.get(description + 128, "3Qi")

    def plane(at: int, number: int) -> tuple[int, int]:
        array, x, y, z, start, pitch, _, rows = c.process.get(description + at, "8Q")
        require(not array)
        return start + ((z + number) * rows + y) * pitch + x, pitch

    for number in range(depth):
        copy_rows(c, *plane(64, number), *plane(0, number), width, height, direction)


def _in_symbol(c: Context, symbol: int, offset: int, size: int) -> int:
    address, room = c.symbol(symbol)
    require(offset + size <= room)
    return address + offset


@answers("cudaMemcpyToSymbol cudaMemcpyToSymbolAsync")
def copy_to_symbol(c: Context, symbol: int, source: int, size: int, offset: int, direction: Int) -> None:
    require(direction in (_TO_DEVICE, _WITHIN_DEVICE, _BY_ADDRESS), Status.INVALID_DIRECTION)
    copy(c, _in_symbol(c, symbol, offset, size), source, size, direction)


@answers("cudaMemcpyFromSymbol cudaMemcpyFromSymbolAsync")
def copy_from_symbol(c: Context, to: int, symbol: int, size: int, offset: int, direction: Int) -> None:
    require(direction in (_TO_HOST, _WITHIN_DEVICE, _BY_ADDRESS), Status.INVALID_DIRECTION)
    copy(c, to, _in_symbol(c, symbol, offset, size), size, direction)


def _fill(c: Context, address: int, value: int, count: int, width: int = 1) -> None:
    if size := count * width:
        found = c.memory.find(address)
        require(found and c.memory.find(address + size - 1) == found and not address % width)
        pattern = value.to_bytes(4, "little")[:width] * (min(size, _CHUNK) // width)
        for done in range(0, size, _CHUNK):
            c.memory.write(address + done, pattern[: size - done])


def _width(c: Context) -> int:
    return 4 if "32" in c.call else 2 if "16" in c.call else 1


@answers("cudaMemset cudaMemsetAsync cuMemsetD8_v2 cuMemsetD16_v2 cuMemsetD32_v2")
@answers("cuMemsetD8Async cuMemsetD16Async cuMemsetD32Async")
def fill(c: Context, address: int, value: Unsigned, count: int) -> None:
    _fill(c, address, value, count, _width(c))


@answers("cudaMemset2D cudaMemset2DAsync cuMemsetD2D8_v2 cuMemsetD2D16_v2 cuMemsetD2D32_v2")
@answers("cuMemsetD2D8Async cuMemsetD2D16Async cuMemsetD2D32Async")
def fill_rows(c: Context, address: int, pitch: int, value: Unsigned, count: int, height: int) -> None:
    require(height < 2 or count * _width(c) <= pitch)
    for row in range(height if count else 0):
        _fill(c, address + row * pitch, value, count, _width(c))


@answers("cudaMemset3D")
def fill_planes(c: Context, pitched: int, value: Unsigned, width: int, height: int, depth: int) -> None:
    start, pitch, _, rows = c.process.get(pitched, "4Q")
    for number in range(depth):
        fill_rows(c, start + number * rows * pitch, pitch, value, width, height)
