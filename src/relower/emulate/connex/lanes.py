"""What one instruction does in every lane."""

import numpy as np
from numpy.typing import NDArray

from relower.compiled import compiled_for_any_shape
from relower.connex.instructions import Opcode
from relower.emulate.connex.state import CARRY, EQUAL, LESS, PRODUCT_HIGH, PRODUCT_LOW, RESULT, STAGE, STEPS
from relower.emulate.connex.traits import CARRIED_DIFFERENCE, CARRIED_SUM, SUM

Lanes = NDArray[np.uint16]


@compiled_for_any_shape
def compute(lanes: Lanes, opcode: int, left: int, right: int, immediate: int) -> None:
    """Fill the row RESULT. Each opcode has its own loop, which the compiler turns into vector code."""
    out, a, b, carry = lanes[RESULT], lanes[left], lanes[right], lanes[CARRY]
    count = len(out)
    if opcode == Opcode.ADD:
        for i in range(count):
            out[i] = a[i] + b[i]
    elif opcode == Opcode.SUB:
        for i in range(count):
            out[i] = a[i] - b[i]
    elif opcode == Opcode.ADDC:
        for i in range(count):
            out[i] = a[i] + b[i] + carry[i]
    elif opcode == Opcode.SUBC:
        for i in range(count):
            out[i] = a[i] - b[i] - carry[i]
    elif opcode == Opcode.EQ:
        for i in range(count):
            out[i] = a[i] == b[i]
    elif opcode == Opcode.LT:
        for i in range(count):
            out[i] = np.int16(a[i]) < np.int16(b[i])
    elif opcode == Opcode.ULT:
        for i in range(count):
            out[i] = a[i] < b[i]
    elif opcode == Opcode.NOT:
        for i in range(count):
            out[i] = ~a[i]
    elif opcode == Opcode.OR:
        for i in range(count):
            out[i] = a[i] | b[i]
    elif opcode == Opcode.AND:
        for i in range(count):
            out[i] = a[i] & b[i]
    elif opcode == Opcode.XOR:
        for i in range(count):
            out[i] = a[i] ^ b[i]
    elif opcode == Opcode.SHL:
        for i in range(count):
            out[i] = a[i] << (b[i] & 31)
    elif opcode == Opcode.SHR:
        for i in range(count):
            out[i] = a[i] >> (b[i] & 31)
    elif opcode == Opcode.SHRA:
        for i in range(count):
            out[i] = np.int16(a[i]) >> (b[i] & 31)
    elif opcode == Opcode.ISHL:
        for i in range(count):
            out[i] = a[i] << right
    elif opcode == Opcode.ISHR:
        for i in range(count):
            out[i] = a[i] >> right
    elif opcode == Opcode.ISHRA:
        for i in range(count):
            out[i] = np.int16(a[i]) >> right
    elif opcode == Opcode.POPCNT:
        for i in range(count):
            pairs = a[i] - (a[i] >> 1 & 0x5555)
            nibbles = (pairs & 0x3333) + (pairs >> 2 & 0x3333)
            octets = nibbles + (nibbles >> 4) & 0x0F0F
            out[i] = octets + (octets >> 8) & 31
    elif opcode == Opcode.LDIX:
        for i in range(count):
            out[i] = i
    elif opcode == Opcode.VLOAD:
        for i in range(count):
            out[i] = immediate
    else:
        source = lanes[STAGE if opcode == Opcode.LDSH else PRODUCT_LOW if opcode == Opcode.MULTLO else PRODUCT_HIGH]
        for i in range(count):
            out[i] = source[i]


@compiled_for_any_shape
def set_flags(lanes: Lanes, rule: int, left: int, right: int) -> None:
    """All three flags come from the operands, never from the result."""
    a, b, carry, equal, less = lanes[left], lanes[right], lanes[CARRY], lanes[EQUAL], lanes[LESS]
    carried = int(rule in (CARRIED_SUM, CARRIED_DIFFERENCE))
    sign = 1 if rule in (SUM, CARRIED_SUM) else -1
    bias = 0 if carried else 0x8000  # these compare as unsigned numbers, the others as signed
    for i in range(len(a)):
        carry[i] = a[i] + sign * (b[i] + (carry[i] & carried)) >> 16 & 1
    for i in range(len(a)):
        equal[i] = a[i] == b[i]
    for i in range(len(a)):
        less[i] = a[i] ^ bias < b[i] ^ bias


@compiled_for_any_shape
def multiply(lanes: Lanes, signed: bool, left: int, right: int) -> None:
    a, b, low, high = lanes[left], lanes[right], lanes[PRODUCT_LOW], lanes[PRODUCT_HIGH]
    bias = 0x8000 if signed else 0
    for i in range(len(a)):
        product = ((a[i] ^ bias) - bias) * ((b[i] ^ bias) - bias)
        low[i] = product
        high[i] = product >> 16


@compiled_for_any_shape
def shift_cells(lanes: Lanes, neighbour: int, left: int, right: int) -> int:
    """Each lane takes from lane + `neighbour` until its own count runs out. Returns the largest count."""
    stage, steps, before = lanes[STAGE], lanes[STEPS], lanes[RESULT]
    count = len(stage)
    most, fewest = 0, 0xFFFF
    for i in range(count):
        stage[i], steps[i] = lanes[left, i], lanes[right, i]
        most, fewest = max(most, steps[i]), min(fewest, steps[i])
    done = 0
    while done < most:
        stride = max(fewest - done, 1)  # while every lane moves, the steps add up to one rotation
        for i in range(count):
            before[i] = stage[i]
        for i in range(count):
            if steps[i] > done:
                stage[i] = before[i + neighbour * stride & count - 1]
        done += stride
    return most
