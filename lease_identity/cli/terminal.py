"""Standard output: what it can show, and how a command exits if the pipe is closed."""

import os
import signal
import sys
from typing import TextIO

import click


def is_terminal() -> bool:
    return sys.stdout.isatty() and os.environ.get("TERM") != "dumb"


def wants_colour() -> bool:
    return is_terminal() and not os.environ.get("NO_COLOR")


def write(*lines: str) -> None:
    _send(sys.stdout, "".join(f"{line}\n" for line in lines))


def warn(line: str) -> None:
    _send(sys.stderr, f"{line}\n")


def encodable(text: str) -> str:
    """Escape the characters that the locale cannot show."""
    return text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)


def _send(stream: TextIO, text: str) -> None:
    try:
        stream.write(encodable(text))
        stream.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # Python flushes at exit.
        if isinstance(error, BrokenPipeError):
            # click would exit with 1, which here means that the count is wrong.
            raise click.exceptions.Exit(128 + signal.SIGPIPE) from None
        raise click.ClickException(f"cannot write the output: {error.strerror}") from None
