"""Standard output: what it can show, and how a command ends when nobody reads it."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator


def is_terminal() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def wants_colour() -> bool:
    return is_terminal() and not os.environ.get("NO_COLOR")


def write(*lines: str) -> None:
    text = "".join(f"{line}\n" for line in lines)
    sys.stdout.buffer.write(text.encode(sys.stdout.encoding, "backslashreplace"))
    sys.stdout.buffer.flush()


def warn(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


@contextlib.contextmanager
def quiet_on_a_closed_pipe() -> Iterator[None]:
    """End as SIGPIPE would. click's status for this is 1, which means a wrong count here."""
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit.
        sys.exit(128 + signal.SIGPIPE)
