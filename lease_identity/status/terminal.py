"""Standard output: what it can show, and how a command exits if the pipe is closed."""

import errno
import os
import sys
from typing import TextIO

import click

from lease_identity.kube.login.console import shows_escapes

_PIPE_CLOSED = 141  # A shell's status for SIGPIPE, which Windows lacks.


def is_terminal() -> bool:
    return sys.stdout.isatty() and shows_escapes(1) and os.environ.get("TERM") != "dumb"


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
        closed_on_windows = sys.platform == "win32" and error.errno == errno.EINVAL
        if isinstance(error, BrokenPipeError) or closed_on_windows:
            # click would exit with 1, which here means that the count is wrong.
            raise click.exceptions.Exit(_PIPE_CLOSED) from None
        raise click.ClickException(f"cannot write the output: {error.strerror}") from None
