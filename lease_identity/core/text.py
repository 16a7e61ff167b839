"""Makes untrusted text safe for one log line or one table cell."""


def printable(text: str, limit: int = 120) -> str:
    """Escape control characters, so that they do not reach a terminal, and truncate long text."""
    shown = text[: limit + 1]
    if not shown.isprintable():
        shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shown)
    return shown if len(shown) <= limit else shown[: limit - 3] + "..."


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
