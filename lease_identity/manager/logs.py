"""Log lines on stderr, as text or JSON. Only the commands set this up; the library never does."""

import json
import logging
from collections.abc import Callable
from datetime import UTC, datetime

from lease_identity.core.text import printable

_LONGEST_LINE = 2000


class _Formatter(logging.Formatter):
    def __init__(self, log_format: str, redact: Callable[[str], str]) -> None:
        super().__init__()
        self._json, self._redact = log_format == "json", redact

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {
            "time": time.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "message": printable(self._redact(record.getMessage()), _LONGEST_LINE),
        }
        fields |= {key: getattr(record, key) for key in ("event", "lease") if hasattr(record, key)}
        line = f"{fields['time']} {record.levelname:<7} {fields['message']}"
        if record.exc_info:
            fields["traceback"] = self._redact(self.formatException(record.exc_info))
            line += f"\n{fields['traceback']}"
        return json.dumps(fields) if self._json else line


def set_up_logs(log_format: str, level: str, redact: Callable[[str], str]) -> None:
    """`redact` hides our credentials in the lines of every logger."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(log_format, redact))
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    logging.captureWarnings(True)
    logging.getLogger("lease_identity").setLevel(level.upper())
    # kopf logs a traceback for each failure. `run` logs one line when kopf gives up.
    logging.getLogger("kopf").setLevel(logging.CRITICAL + 1)
