from relower.interrupts import run_interruptibly


def main() -> None:
    """Ctrl-C is heeded before the commands load."""
    run_interruptibly(_start)


def _start() -> None:
    from relower.cli import start

    start()


if __name__ == "__main__":
    main()
