"""The requests that an apiserver has recorded."""

import functools
import json
import threading
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path


@dataclass(frozen=True)
class AuditEvent:
    verb: str
    resource: str
    namespace: str | None
    name: str | None
    user: str
    status: int | None
    received: datetime
    user_agent: str = field(repr=False)
    uri: str = field(repr=False)


def read_audit_log(path: Path, mentioning: str = "") -> list[AuditEvent]:
    """One event per request, oldest first. `mentioning` skips other lines before parsing them."""
    return _reader(path, mentioning).read()


class _Reader:
    """Parses each line only once, because tests poll the log while other processes need the CPU."""

    def __init__(self, path: Path, mentioning: str) -> None:
        self._path = path
        self._mentioning = mentioning.encode()
        self._lock = threading.Lock()
        self._offset = 0
        # A watch is logged at its start and again at its end.
        self._by_request: dict[str, AuditEvent] = {}

    def read(self) -> list[AuditEvent]:
        with self._lock, self._path.open("rb") as log:
            log.seek(self._offset)
            for line in log:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                if self._mentioning in line:
                    record = json.loads(line)
                    self._by_request.setdefault(record["auditID"], _event(record))
            return sorted(self._by_request.values(), key=lambda event: event.received)


_reader = functools.lru_cache(maxsize=4)(_Reader)


def _event(record: dict) -> AuditEvent:
    target = record.get("objectRef", {})
    resource = target.get("resource", "")
    return AuditEvent(
        verb=record["verb"],
        resource=resource,
        namespace=target.get("name" if resource == "namespaces" else "namespace"),
        name=target.get("name"),
        user=record["user"].get("username", ""),
        status=record.get("responseStatus", {}).get("code"),
        received=datetime.fromisoformat(record["requestReceivedTimestamp"]),
        user_agent=record.get("userAgent", ""),
        uri=record["requestURI"],
    )
