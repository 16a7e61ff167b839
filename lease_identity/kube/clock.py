"""The two clocks used to measure ages: our monotonic clock, and the server's clock."""

import functools
import sys
import time
from email.utils import parsedate_to_datetime

from lease_identity.core.server_time import Instant, ServerTime

if sys.platform == "win32":
    monotonic = time.monotonic  # It keeps counting while the machine is suspended.
else:
    # Linux's CLOCK_MONOTONIC stops while the machine is suspended, but Leases keep getting older.
    _COUNTS_SUSPEND = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)

    def monotonic() -> float:
        return time.clock_gettime(_COUNTS_SUSPEND)


class Clock:
    def __init__(self) -> None:
        self._server = ServerTime()

    def note_reply(self, date_header: str | None, sent_at: float) -> None:
        date = _read_date(date_header)
        if date is not None:
            self._server.note(date, sent_at, monotonic())

    def instant(self) -> Instant:
        return self._server.instant(monotonic(), time.time())

    def offset(self) -> float | None:
        """This machine's wall clock minus the server's. A correct clock gives 0 to 1 s."""
        server = self.instant().server
        return None if server is None else time.time() - server


@functools.lru_cache(maxsize=4)
def _read_date(header: str | None) -> float | None:
    try:
        return parsedate_to_datetime(header).timestamp() if header else None
    except (ValueError, OverflowError):
        return None
