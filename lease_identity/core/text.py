"""Foreign text made fit for one line of a log or one cell of a table."""


def printable(text: str, limit: int = 120) -> str:
    """Spell out control characters, so that none reaches a terminal, and cut what is too long."""
    shown = text[: limit + 1]
    if not shown.isprintable():
        shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in shown)
    return shown if len(shown) <= limit else shown[: limit - 3] + "..."


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
