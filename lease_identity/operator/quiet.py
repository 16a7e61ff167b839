"""kopf logs a line for each call of a handler. For a call that did nothing, that line misleads."""

import logging
from contextvars import ContextVar

_hidden_level: ContextVar[int | None] = ContextVar("lease_identity_hidden_level", default=None)


def hide_next_line(
    logger: logging.Logger | logging.LoggerAdapter[logging.Logger], level: int
) -> None:
    """Only the next line of this level from this task. kopf logs it when the handler has ended."""
    (logger.logger if isinstance(logger, logging.LoggerAdapter) else logger).addFilter(_is_shown)
    _hidden_level.set(level)


def _is_shown(record: logging.LogRecord) -> bool:
    if record.levelno != _hidden_level.get():
        return True
    _hidden_level.set(None)
    return False
