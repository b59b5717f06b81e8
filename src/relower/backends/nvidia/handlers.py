"""Functions that lower intrinsics, each under a pattern of their names."""

import re
from collections.abc import Callable

from relower.legalize.rewriter import Replacement

Handler = Callable[..., Replacement]


class Handlers(list[tuple[re.Pattern[str], Handler]]):
    def of(self, pattern: str) -> Callable[[Handler], Handler]:
        """The handler gets a builder, the call and the pattern's groups. `nvvm.` and `llvm.` are not told apart."""

        def register(handler: Handler) -> Handler:
            self.append((re.compile(rf"llvm\.(?:nvvm\.)?{pattern}"), handler))
            return handler

        return register
