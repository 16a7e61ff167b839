"""The down note: an annotation that says why a member has stopped renewing.

A note names the renewal that it follows, so any later renewal cancels it. No rule of collection
reads it.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from lease_identity.lease import naming
from lease_identity.lease.annotation_json import read_object, write_object

STOPPED = "Stopped"
PROBE_FAILED = "ProbeFailed"
POD_DELETED = "PodDeleted"
NODE_LOST = "NodeLost"
EVICTED = "Evicted"
PREEMPTED = "Preempted"
NODE_SHUTDOWN = "NodeShutdown"
DEADLINE_EXCEEDED = "DeadlineExceeded"

# From a symptom to a cause. The reason of a container's exit is between the last two.
_CONTAINERS_RANK = 2
_RANKS = {
    PROBE_FAILED: 0,
    **dict.fromkeys((POD_DELETED, NODE_LOST), 1),
    **dict.fromkeys((EVICTED, PREEMPTED, NODE_SHUTDOWN, DEADLINE_EXCEEDED), 3),
}

_LONGEST_REASON = 64
_LONGEST_MESSAGE = 300


class DownNote(NamedTuple):
    reason: str
    message: str
    ended: bool  # The process is known to be gone. Otherwise the member may come back.

    def __str__(self) -> str:
        return f"{self.reason} ({self.message})" if self.message else self.reason

    @property
    def is_clean(self) -> bool:
        """Whether the member was meant to stop."""
        return self.reason in (STOPPED, POD_DELETED) or (self.ended and self.reason == "Completed")

    @property
    def is_about_a_container(self) -> bool:
        return self.reason not in _RANKS

    def replaces(self, other: "DownNote | None") -> bool:
        """Only a note that says more replaces another. So writers that race end with one note."""
        return other is None or self._rank() > other._rank()

    def _rank(self) -> tuple[bool, int]:
        return self.ended, _RANKS.get(self.reason, _CONTAINERS_RANK)


def read_note(text: str | None, renew_time: str | None) -> DownNote | None:
    """The note, if it can be read and no renewal has cancelled it."""
    match read_object(text):
        case {"renewTime": str(follows), "reason": str(reason), **rest} if follows == renew_time:
            message, ended = rest.get("message", ""), rest.get("ended", False)
            if reason and isinstance(message, str) and isinstance(ended, bool):
                return _cut(DownNote(reason, message, ended))
    return None


def with_note(stored: Mapping[str, Any], note: DownNote) -> dict[str, Any]:
    text = write_object({"renewTime": stored["spec"]["renewTime"], **_cut(note)._asdict()})
    return with_annotation(stored, naming.DOWN_ANNOTATION, text)


def with_annotation(stored: Mapping[str, Any], key: str, text: str) -> dict[str, Any]:
    """The Lease to write. It has the stored version, so the write fails after any other write."""
    metadata = dict(stored["metadata"])
    metadata["annotations"] = {**(metadata.get("annotations") or {}), key: text}
    metadata.pop("managedFields", None)  # If they are left out, the server updates them.
    return {**stored, "metadata": metadata}


def _cut(note: DownNote) -> DownNote:
    # JSON can hold half of a surrogate pair, which no output can encode.
    reason, message = (text.encode(errors="replace").decode() for text in note[:2])
    return DownNote(reason[:_LONGEST_REASON], message[:_LONGEST_MESSAGE], note.ended)
