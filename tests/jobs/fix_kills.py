"""Kill `relower fix` at random moments, and see that no file is lost and the next command ends well.

python -m tests.jobs.fix_kills COUNT

Most of a small fix is reading, so every second kill comes after a random number of the lines that change files.
The others go by the clock, and leave the installer running.
"""

import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter

from tests.jobs import stacks
from tests.jobs.commands import run
from tests.jobs.test_installed import exit_code, forked, lines_of


def contents(tree):
    return {content for _, content in tree.values()}


def try_kills(count, chance):
    os.environ |= stacks.settings("index")
    stack = stacks.Stack()
    lines, fixed = lines_of(stack.fix), stack.packages()
    run(*stack.undo)
    start = time.monotonic()
    assert exit_code(forked(stack.fix)) == 0
    seconds, before, states = time.monotonic() - start, stack.original, Counter()
    run(*stack.undo)
    unchanged = stack.packages()
    while states.total() < count:
        turn = states.total()
        pid = forked(stack.fix, kill_at=chance.choice(lines[len(lines) // 2 :]) if turn % 2 else None)
        if not turn % 2:
            time.sleep(chance.uniform(0, seconds))
            os.kill(pid, signal.SIGKILL)
        if exit_code(pid) == -signal.SIGKILL:
            tree, now = stack.tree(), stack.packages()
            assert contents(before) <= contents(tree), "an original is lost"
            has_renamed = any(now.get(name) != entry for name, entry in unchanged.items())
            states["before any write" if tree == before else "while renaming" if has_renamed else "while staging"] += 1
            if chance.random() < 0.5:
                run(*stack.fix)
                run(*stack.check)
                assert stack.packages() == fixed
                assert stack.loaded_linker() == 8
        run(*stack.undo)
        assert stack.tree() == before
    print(f"{count} kills, and each ended well: " + ", ".join(f"{n} {state}" for state, n in states.items()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try_kills(int(sys.argv[1]), random.Random(1))
