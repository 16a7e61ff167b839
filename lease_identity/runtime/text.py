"""Makes untrusted text safe for a log line or a table cell, and keeps secrets out of errors."""

import re
from collections.abc import Iterable, Sequence
from contextlib import ContextDecorator

# PEM, as text or base64; a kubeconfig in base64; a JWT; JSON; several lines.
_CONTENT = re.compile(r'-----BEGIN|LS0tLS1CRUdJT|YXBpVmVyc2lvb|(^|/)eyJ|\{\s*"|\n.*\S')
_SHORTEST_SECRET = 6  # Hiding a shorter text would damage ordinary words.


def hide_secrets(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):  # One secret may contain another.
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return text


def is_file_content(path: str) -> bool:
    """Whether a file's content was given in place of its path. It must then not be shown."""
    return bool(_CONTENT.search(path.strip()))


def printable(text: str, limit: int = 120) -> str:
    """Escape control characters, so that they do not reach a terminal, and truncate long text."""
    shown = text[: limit + 1]
    if not shown.isprintable():
        shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shown)
    return shown if len(shown) <= limit else shown[: limit - 3] + "..."


def some_of(names: Sequence[str], most: int = 8, separator: str = ", ") -> str:
    """`a, b and 7 more`. No name is cut, so that each can be pasted."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return separator.join(names[:most]) + more


def with_place(name: str, hostname: str, pod: object) -> str:
    """`web-1f2e (node-1, pod shop/web-0)`, as far as that is known."""
    place = ", ".join(filter(None, (printable(hostname, 80), f"pod {pod}" if pod else "")))
    return f"{name} ({place})" if place else name


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def quoted(value: object) -> str:
    return printable(repr(value), 80)


class hiding_causes(ContextDecorator):
    """Remove the causes of an error, because they may contain a credential.

    `raise ... from None` is not enough: it keeps them in `__context__`, where a logger sees them.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if isinstance(error, Exception):
            error.__cause__ = error.__context__ = None
