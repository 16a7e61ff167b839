"""Log lines on stderr, as text or JSON. Only the commands set this up; the library never does."""

import json
import logging
from collections.abc import Callable
from datetime import UTC, datetime

from lease_identity.core.text import printable

_LONGEST_LINE = 2000


class _Text(logging.Formatter):
    def __init__(self, redact: Callable[[str], str]) -> None:
        super().__init__()
        self._redact = redact

    def format(self, record: logging.LogRecord) -> str:
        fields = self._fields(record)
        line = f"{fields['time']} {record.levelname:<7} {fields['message']}"
        return f"{line}\n{fields['traceback']}" if "traceback" in fields else line

    def _fields(self, record: logging.LogRecord) -> dict[str, str]:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {
            "time": time.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "message": printable(self._redact(record.getMessage()), _LONGEST_LINE),
        }
        fields |= {key: getattr(record, key) for key in ("event", "lease") if hasattr(record, key)}
        if record.exc_info:
            fields["traceback"] = self._redact(self.formatException(record.exc_info))
        return fields


class _Json(_Text):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(self._fields(record))


def set_up_logs(log_format: str, level: str, redact: Callable[[str], str]) -> None:
    """`redact` hides our credentials in the lines of every logger."""
    handler = logging.StreamHandler()
    handler.setFormatter((_Json if log_format == "json" else _Text)(redact))
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    logging.captureWarnings(True)
    logging.getLogger("lease_identity").setLevel(level.upper())
    # kopf logs a traceback for each failure. `run` logs one line when kopf gives up.
    logging.getLogger("kopf").setLevel(logging.CRITICAL + 1)
