import subprocess
import sys

from tools import toolchain

# In a process of its own, since only the first use of a table can race.
PORT_ON_THREADS = """
import sys
from concurrent.futures import ThreadPoolExecutor
from relower.arch import SM90, SM120
from relower.jobs.checked import checked_port

blob = sys.stdin.buffer.read()
sys.setswitchinterval(1e-5)
ports = list(ThreadPoolExecutor(8).map(lambda target: checked_port(blob, target, safe=False), [SM90, SM120] * 4))
assert ports == [checked_port(blob, target, safe=False) for target in (SM90, SM120)] * 4
assert not any(each.refusal or each.retried for port in ports for each in port.outcomes)
"""


def test_threads_that_start_together_port_alike():
    blob = toolchain.cubin(toolchain.kernel_source("shared"), 86)
    subprocess.run([sys.executable, "-c", PORT_ON_THREADS], input=blob, check=True)
