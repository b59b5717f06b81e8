"""Functions that lower intrinsics and inline PTX, each under a pattern of their names."""

import re
from collections.abc import Callable, Iterator

from relower.legalize.rewriter import Replacement

Handler = Callable[..., Replacement]


class Handlers:
    def __init__(self, prefix: str = r"llvm\.(?:nvvm\.)?") -> None:
        self._prefix = prefix
        self._listed: list[tuple[re.Pattern[str], Handler]] = []

    def of(self, pattern: str) -> Callable[[Handler], Handler]:
        """The handler gets what it lowers, and then the pattern's groups."""

        def register(handler: Handler) -> Handler:
            self._listed.append((re.compile(self._prefix + pattern), handler))
            return handler

        return register

    def matching(self, name: str) -> Iterator[tuple[Handler, tuple[str, ...]]]:
        """A group that took no part is empty."""
        for pattern, handler in self._listed:
            if found := pattern.fullmatch(name):
                yield handler, found.groups("")
