"""The requests that an apiserver has recorded."""

import json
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
    # A watch is logged at its start and again at its end.
    by_request = {}
    with path.open("rb") as log:
        for line in log:
            if line.endswith(b"\n") and mentioning.encode() in line:
                record = json.loads(line)
                by_request.setdefault(record["auditID"], _event(record))
    return sorted(by_request.values(), key=lambda event: event.received)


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
