"""How a job tells what it is doing. This one tells nobody; the command line has one that does."""


class Progress:
    def say(self, message: str) -> None:
        pass

    def begin(self, step: str, total: int | None = None) -> None:
        pass

    def advance(self, amount: int) -> None:
        pass
