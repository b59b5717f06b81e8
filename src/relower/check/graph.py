"""The columns of the flow graph, which has a row for each instruction."""

from typing import Final

KIND: Final = 0
FIRST_EDGE: Final = 1  # its targets other than the next instruction, as a range of the list of edges
END_EDGE: Final = 2
SLOT: Final = 3  # of a join: how many joins come before it
FIELDS: Final = 4

# The bits of KIND
FALLS: Final = 1  # the next instruction may follow
JOIN: Final = 2  # an edge leads here
CALLS: Final = 4  # its edges lead to subroutines, which return to the next instruction
RETURNS: Final = 8
LEAVES: Final = 16  # for code that is not in this function, and may use any register
WILD: Final = 32  # its targets are not known, or lie outside the function
BRANCHES: Final = 64  # it has edges, or leaves
DECIDES: Final = 128  # a branch that is taken just where its guard holds
POINTED_AT: Final = 256  # a call by pointer may lead here
