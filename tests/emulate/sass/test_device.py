"""The emulator as a `Device`."""

import re
import subprocess
from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from relower.device import Call
from relower.emulate.sass import Emulator
from relower.emulate.sass.architecture import ARCHITECTURES, Architecture
from relower.errors import BadInput, Refused
from tests.containers.samples import nvidia_fatbin
from tools.toolchain import BIN, cubin

SOURCE = """
__constant__ int factor = 3;
__device__ int sums[5];
extern "C" __global__ void __launch_bounds__(96) k(int* x, short n) {
  __shared__ int tile[48];
  volatile int own[8];
  own[n & 7] = tile[threadIdx.x] = x[threadIdx.x] * factor;
  __syncthreads();
  sums[4] = tile[1] + own[n & 7] * 0;
}"""


def fatbin(*sms):
    return nvidia_fatbin([(sm, cubin(SOURCE, sm), b"k") for sm in sms])


def behaves_as_a_device(device):
    """On sm_90. The driver's tests ask the same of `Gpu`."""
    module = device.load(fatbin(86, 120, 90))
    has = device.attributes(module, "k")
    assert (has.sm, has.virtual_sm, has.static_shared, has.local, has.most_threads) == (90, 86, 192, 32, 96)
    assert device.parameter_sizes(module, "k") == [8, 2]
    assert (device.card.sm, device.resources().threads, device.resources().shared_per_block) == (90, 2048, 227 << 10)
    assert device.memory_size() >= 1 << 30

    (factor, _), (sums, size), x = (
        device.variable(module, "factor"),
        device.variable(module, "sums"),
        device.allocate(8),
    )
    device.write(x, np.int32([0, 0]).tobytes())
    device.write(x + 4, np.int32(6).tobytes())
    for value in (3, 7):
        device.launch(module, "k", (1, 1, 1), (2, 1, 1), [x.to_bytes(8, "little"), bytes(2)])
        assert np.frombuffer(device.download(sums, size), np.int32).tolist() == [0, 0, 0, 0, 6 * value]
        device.write(factor, np.int32(7).tobytes())
    device.free(x)


def test_the_emulator_is_a_device():
    behaves_as_a_device(Emulator(target=90))


def test_registers_are_those_that_cuobjdump_reads(tmp_path):
    (tmp_path / "k.cubin").write_bytes(cubin(SOURCE, 120))
    usage = subprocess.check_output([BIN / "cuobjdump", "-res-usage", tmp_path / "k.cubin"], text=True)
    emulator = Emulator(target=120)
    assert emulator.attributes(emulator.load(fatbin(120)), "k").registers == int(re.findall(r"REG:(\d+)", usage)[-1])


@pytest.mark.parametrize(("target", "chosen"), [(80, 80), (86, 86), (89, 86), (120, 120), (121, 120)])
def test_a_fatbin_gives_the_nearest_image_that_the_card_loads(target, chosen):
    emulator = Emulator(target=target)
    assert emulator.attributes(emulator.load(fatbin(80, 86, 120)), "k").sm == chosen


def test_what_a_card_would_not_load():
    with pytest.raises(BadInput, match="no cubin that sm_90 loads: it holds sm_86, sm_120"):
        Emulator(target=90).load(fatbin(86, 120))
    with pytest.raises(BadInput, match="sm_120 does not load a cubin for sm_86"):
        Emulator(target=120).load(cubin(SOURCE, 86))
    with pytest.raises(BadInput, match="needs a target"):
        Emulator().load(fatbin(86))


def test_an_architecture_is_unknown_until_it_has_a_whole_record(monkeypatch):
    with pytest.raises(Refused, match="sm_129 is not emulated"):
        Emulator(target=129)
    for missing in fields(Architecture):
        with pytest.raises(TypeError, match=missing.name):
            Architecture(**{name: fact for name, fact in vars(ARCHITECTURES[120]).items() if name != missing.name})
    monkeypatch.setitem(ARCHITECTURES, 129, replace(ARCHITECTURES[120], also_loads=(120,)))
    emulator = Emulator(target=129)
    module = emulator.load(fatbin(86, 120))
    Call("k", [np.full(32, 5, np.int32), np.int16(0)]).run(emulator, module)
    assert np.frombuffer(emulator.download(*emulator.variable(module, "sums")), np.int32)[4] == 15


@given(st.lists(st.one_of(st.binary(max_size=100), st.integers(0, 99)), max_size=60))
def test_buffers_keep_their_bytes_while_others_come_and_go(steps):
    emulator, live = Emulator(), {}
    for step in steps:
        if isinstance(step, bytes):
            live[emulator.upload(step)] = step
        elif live:
            emulator.free(address := list(live)[step % len(live)])
            del live[address]
    assert {address: emulator.download(address, len(content)) for address, content in live.items()} == live
    assert emulator.download(emulator.allocate(8), 8) == bytes.fromhex("efbeadde") * 2


def test_a_freed_buffer_is_gone():
    emulator = Emulator()
    emulator.free(address := emulator.upload(b"word"))
    assert emulator.upload(b"next") != address
    with pytest.raises(BadInput, match="no buffer holds"):
        emulator.download(address, 4)
    with pytest.raises(BadInput, match="is not allocated"):
        emulator.free(address)


def test_launches_leak_nothing_even_when_they_fault():
    emulator = Emulator(target=90)
    module = emulator.load(fatbin(90))
    right, stray = (Call("k", [np.zeros(size, np.int32), np.int16(0)], cooperative=True) for size in (1 << 14, 1))

    def held_after(rounds):
        for _ in range(rounds):
            right.run(emulator, module)
            with pytest.raises(Refused, match="stray access"):
                stray.run(emulator, module)
        return len(emulator.memory._live), len(emulator.memory._sizes)

    assert held_after(50) == held_after(50)
    assert len(emulator.memory.content) < 4 << 16


def test_a_launch_inherits_nothing_from_the_last_one_of_its_kernel():
    source = """
    __constant__ int step;
    extern "C" __global__ void k(int* x, signed char n) {
      __shared__ volatile int left;
      x[threadIdx.x] = n * step + blockDim.x, x[8] = left;
      __syncthreads();
      left = n;
    }"""
    emulator = Emulator()
    module = emulator.load(cubin(source, 86))
    for step, n, threads in ((1, 2, 8), (10, -3, 5), (100, 4, 7)):
        emulator.write(emulator.variable(module, "step")[0], np.int32(step).tobytes())
        found = Call("k", [np.zeros(9, np.int32), np.int8(n)], block=threads).run(emulator, module).buffers[0]
        assert found[:8].tolist() == [n * step + threads] * threads + [0] * (8 - threads)
        assert found.view(np.uint32)[8] == 0xDEADBEEF


def test_no_buffer_lies_where_a_program_has_its_own_memory():
    emulator = Emulator()
    addresses = [emulator.allocate(1) for _ in range(17_000)]
    assert not [each for each in addresses if 0x5500_0000_0000 <= each < 0x7FFF_0000_0000]
    emulator.write(addresses[-1], b"x")
    assert emulator.download(addresses[-1], 1) == b"x"
