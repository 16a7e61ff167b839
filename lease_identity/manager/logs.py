"""Log lines on stderr, as text or JSON. Only the commands set this up; the library never does."""

import json
import logging
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime

from lease_identity.core.text import printable
from lease_identity.manager.log_queue import QueuedHandler

_EXTRA_KEYS = ("event", "namespace", "group", "lease", "pod", "reason")
_LONGEST_LINE = 2000
_FULL_PIPE_PAUSE = 0.05


class _Formatter(logging.Formatter):
    def __init__(self, log_format: str, redact: Callable[[str], str]) -> None:
        super().__init__()
        self._json, self._redact = log_format == "json", redact

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = {
            "time": moment.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "message": printable(self._redact(record.getMessage()), _LONGEST_LINE),
        }
        fields |= {key: getattr(record, key) for key in _EXTRA_KEYS if hasattr(record, key)}
        line = f"{fields['time']} {record.levelname:<7} {fields['message']}"
        if record.exc_info:
            fields["traceback"] = self._redact(self.formatException(record.exc_info))
            line += f"\n{fields['traceback']}"
        return json.dumps(fields) if self._json else line


def set_up_logs(log_format: str, level: str, redact: Callable[[str], str]) -> None:
    """`redact` hides our credentials in the lines of every logger."""
    handler = QueuedHandler(_write_to_stderr) if sys.stderr else logging.NullHandler()
    handler.setFormatter(_Formatter(log_format, redact))
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    logging.captureWarnings(True)
    sys.unraisablehook = _log_unraisable
    logging.getLogger("lease_identity").setLevel(level.upper())
    # kopf logs a traceback for each failure. `run` logs one line when kopf gives up.
    logging.getLogger("kopf").setLevel(logging.CRITICAL + 1)


def _write_to_stderr(line: str) -> None:
    data = f"{line}\n".encode(sys.stderr.encoding, "backslashreplace")
    # Not through `sys.stderr`: Python aborts at exit if a blocked thread holds that buffer's lock.
    with open(sys.stderr.fileno(), "wb", buffering=0, closefd=False) as stderr:
        while data:
            if written := stderr.write(data):
                data = data[written:]
            else:  # The pipe is full, and was given to us in non-blocking mode.
                time.sleep(_FULL_PIPE_PAUSE)


def _log_unraisable(failure: "sys.UnraisableHookArgs") -> None:
    """Python would write an error in a finalizer to stderr, from whichever thread ran it."""
    logging.getLogger().error("ignored an error in a finalizer", exc_info=failure.exc_value)
