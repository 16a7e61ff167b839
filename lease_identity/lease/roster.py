"""The roster: the Lease `GROUP.owners`, which names the members that may own keys.

Only a *sealed* roster says who they are. A hand-made change breaks the seal, and so does a copy.
"""

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any, NamedTuple

from lease_identity.lease import naming
from lease_identity.lease.annotation_json import write_object
from lease_identity.lease.group_lease import check_format, lease_to_write, read_annotation
from lease_identity.lease.lease import Json

MOST_MEMBERS = 500  # With the longest names, they fill about two thirds of a Lease's annotations.

_FORMAT = 1


class Entry(NamedTuple):
    """One term of one member. `entered`, `since` and `left` are epochs."""

    holder: str
    term: int
    interval: float
    entered: int  # This term is in the roster from this epoch.
    since: int  # The member's name has had a rank from this epoch, perhaps through several terms.
    left: int = 0  # From this epoch it has no rank, and only finishes its claims.
    only: str = ""  # As in `Role`.


class Roster(NamedTuple):
    members: Mapping[str, Entry]  # By the name of the member's Lease.
    last_departure: int = 0  # The epoch at which a member last left cleanly.
    longest_interval: float = 0  # Without a seal: of any member that may still own keys.
    sealed: bool = True
    epoch: int = 0  # The Lease's resourceVersion.


class UnreadableRoster(ValueError):
    """The message names the Lease."""


def roster_name(group: str) -> str:
    return group + naming.ROSTER_SUFFIX


def roster_lease(
    roster: Roster, namespace: str, group: str, stored: Json | None, writer: str | None = None
) -> Json:
    """The first `writer` stays. Otherwise a pod with wider rights would lock the others out."""
    document = {
        "version": _FORMAT,
        # With it the text always changes, so the server records us as its only writer.
        "follows": roster.epoch,
        "lastDeparture": roster.last_departure,
        "longestInterval": roster.longest_interval,
        "members": {name: _write_entry(entry) for name, entry in sorted(roster.members.items())},
    }
    if roster.sealed and stored:  # The seal needs the uid, which a new Lease does not have yet.
        document["seal"] = _seal(document, stored["metadata"]["uid"])
    annotations = {naming.ROSTER_ANNOTATION: write_object(document)}
    before = (stored["metadata"].get("annotations") if stored else None) or {}
    if writer := before.get(naming.WRITER_ANNOTATION) or writer:
        annotations[naming.WRITER_ANNOTATION] = writer
    labels = {naming.ROSTER_LABEL: group}
    return lease_to_write(stored, namespace, roster_name(group), labels, annotations)


def read_roster(stored: Json) -> Roster:
    """Raises `UnreadableRoster`."""
    metadata = stored["metadata"]
    annotations = metadata.get("annotations") or {}
    try:
        document = read_annotation(annotations.get(naming.ROSTER_ANNOTATION))
        check_format(document.get("version"), _FORMAT)
        seal, members = document.pop("seal", None), document.get("members")
        if not isinstance(members, dict):
            raise ValueError('has no object "members"')
        return Roster(
            {name: _read_entry(entry) for name, entry in members.items()},
            _count(document.get("lastDeparture", 0)),
            _seconds(document.get("longestInterval", 0)),
            sealed=seal == _seal(document, metadata["uid"]) and not _has_other_writer(metadata),
            epoch=int(metadata["resourceVersion"]),
        )
    except ValueError as error:
        namespace, name = metadata["namespace"], metadata["name"]
        raise UnreadableRoster(
            f"the Lease {namespace}/{name} is not a readable roster: its annotation "
            f"{naming.ROSTER_ANNOTATION} {error}; it is safe to run "
            f"`kubectl delete lease -n {namespace} {name}`"
        ) from None


def _write_entry(entry: Entry) -> Json:
    return {key: value for key, value in entry._asdict().items() if key != "only" or value}


def _read_entry(entry: Any) -> Entry:
    match entry:
        case {"holder": str(holder), "interval": interval}:
            counts = (_count(entry.get(key)) for key in ("term", "entered", "since", "left"))
            term, entered, since, left = counts
            only = str(entry.get("only", ""))
            return Entry(holder, term, _seconds(interval), entered, since, left, only)
    raise ValueError("has a member that is not valid")


def _count(value: object) -> int:
    if not (isinstance(value, int) and value >= 0):
        raise ValueError("lacks a number, or has one that is not valid")
    return value


def _seconds(value: object) -> float:
    if not (isinstance(value, int | float) and 0 <= value < 2**32):
        raise ValueError("has an interval that is not valid")
    return value


def _seal(document: Json, uid: str) -> str:
    return blake2b(naming.to_bytes(uid + write_object(document)), digest_size=8).hexdigest()


def _has_other_writer(metadata: Json) -> bool:
    """An old text that someone has put back has a correct seal. But the server knows its writer."""
    field = f"f:{naming.ROSTER_ANNOTATION}"
    for entry in metadata.get("managedFields") or ():
        match entry:
            case {"fieldsV1": {"f:metadata": {"f:annotations": dict(fields)}}} if field in fields:
                if entry.get("manager") != naming.HOLDER_MANAGER:
                    return True
    return False
