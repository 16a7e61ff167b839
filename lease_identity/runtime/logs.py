"""The log. It never blocks our threads: a thread of its own writes the lines, or drops them."""

import atexit
import contextlib
import json
import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import partial

from lease_identity.runtime.text import plural, printable
from lease_identity.runtime.threads import mailbox, start_thread

log = logging.getLogger("lease_identity")

_MOST_LINES = 60_000  # A dry run logs a line for each Lease, faster than a good log takes them.
_MOST_LINES_IF_STUCK = 1000
_STUCK_SECONDS = 1.0
_CLOSE_SECONDS = 0.5
_EXIT_SECONDS = 2.0
_POLL_SECONDS = 0.005

# Every logger that the code on our threads writes to.
_LOGGERS = (
    log.name,
    "aiohttp.client",
    "aiohttp.internal",
    "aiohttp.server",
    "aiohttp.web",
    "asyncio",
    "concurrent.futures",
    "grpc._cython.cygrpc",
    "py.warnings",
)

_this_thread = threading.local()
_open_queues: set["LogQueue"] = set()

_EXTRA_KEYS = ("event", "namespace", "group", "lease", "pod", "reason")
_LONGEST_LINE = 2000
_FULL_PIPE_PAUSE = 0.05


class LogQueue:
    """Calls each `write` in order. A line that does not fit, or whose write raises, is dropped."""

    dropped_in_process = 0

    def __init__(self) -> None:
        self._writes = mailbox()
        self._pid = os.getpid()
        self._unreported = 0
        self._queued = self._finished = 0
        self._writing_since = math.inf
        start_thread("lease-identity-log", self._write_all)
        _open_queues.add(self)

    def put(self, write: Callable[[], object]) -> None:
        stuck = time.monotonic() - self._writing_since > _STUCK_SECONDS
        if getattr(_this_thread, "writes_for", None) is self:
            write()
        elif self._writes.qsize() >= (_MOST_LINES_IF_STUCK if stuck else _MOST_LINES):
            self.note_dropped()
        else:
            self._queued += 1
            self._writes.put(write)

    def note_dropped(self) -> None:
        self._unreported += 1
        LogQueue.dropped_in_process += 1

    def flush(self, until: float) -> None:
        """Wait for the queued lines. In a forked child, they are the parent's to write."""
        while self._finished < self._queued and self._pid == os.getpid():
            if time.monotonic() >= until:
                return
            time.sleep(_POLL_SECONDS)

    def close(self) -> None:
        """Wait a moment for the queued lines. The thread ends when it has written them."""
        self._writes.put(None)
        self.flush(time.monotonic() + _CLOSE_SECONDS)

    def _write_all(self) -> None:
        _this_thread.writes_for = self
        while (write := self._writes.get()) is not None:
            self._writing_since = time.monotonic()
            try:
                write()
            except Exception:
                self.note_dropped()
            else:
                if self._unreported and self._finished + 1 >= self._queued:
                    self._report_dropped()
            self._writing_since = math.inf
            self._finished += 1
        _open_queues.discard(self)

    def _report_dropped(self) -> None:
        dropped = self._unreported
        with contextlib.suppress(Exception):  # Then the next line that is written tries again.
            log.warning(
                "dropped %s, because the log was blocked or could not be written",
                plural(dropped, "log line"),
                extra={"event": "log_dropped"},
            )
            self._unreported -= dropped


class QueuedHandler(logging.Handler):
    """Formats a line at once, while its secrets are still known, and writes it through a queue."""

    def __init__(self, write: Callable[[str], None]) -> None:
        super().__init__()
        self._write = write
        self._queue = LogQueue()

    def handle(self, record: logging.LogRecord) -> bool:
        self.emit(record)  # Without the handler's lock, which the writer could hold forever.
        return True

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = self.format(record)
        except Exception:  # `handleError` would write to stderr on this thread.
            self._queue.note_dropped()
        else:
            self._queue.put(partial(self._write, line))


@contextlib.contextmanager
def queueing_logs() -> Iterator[None]:
    """Pass this thread's records to the program's handlers through a queue."""
    if any(isinstance(handler, QueuedHandler) for handler in logging.root.handlers):
        yield  # A command: no handler blocks, and a second queue would change the order.
        return
    for logger in map(logging.getLogger, _LOGGERS):
        if _divert not in logger.filters:
            logger.filters.insert(0, _divert)  # First, so that the program's filters run only once.
    with contextlib.closing(LogQueue()) as queue:
        _this_thread.queue = queue
        try:
            yield
        finally:
            _this_thread.queue = None


def _divert(record: logging.LogRecord) -> bool:
    """A filter that leaves the records of the program's own threads alone."""
    if queue := getattr(_this_thread, "queue", None):
        queue.put(lambda: logging.getLogger(record.name).handle(record))
    return queue is None


@atexit.register
def _flush_all() -> None:
    until = time.monotonic() + _EXIT_SECONDS
    for queue in _open_queues.copy():
        queue.flush(until)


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
    log.setLevel(level.upper())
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
