"""What every member of a group must publish, and the Lease that records it.

`require` and a joining member both write before they read, so at least one sees the other:

- `require` writes a pending entry, then reads the Leases and the pods, and then commits.
- A member creates its Lease (for a sidecar, its pod exists), and then reads the record.

If `require` does not see the member, the member's read comes after the pending entry. It then finds
the entry pending, committed or gone. Every write to the record is conditional, and a commit needs
its pending entry, so an entry that is gone is never committed. So it is safe to remove a pending
entry at any time, and a wrong clock can only make `require` try again.
"""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from lease_identity.lease import naming
from lease_identity.lease.annotation_json import write_object
from lease_identity.lease.group_lease import check_format, lease_to_write, read_annotation
from lease_identity.lease.lease import Json
from lease_identity.lease.versions import parse_version

REFUSED = "refused by the requirements of the group"  # Readers of pods look for these words.
LONGEST_RECORD = 16_384  # Characters of JSON.
LONGEST_PENDING_SECONDS = 60

_FORMAT = 1


class RequirementError(Exception):
    """A member does not meet the requirements of its group."""


def split_list(text: str) -> list[str]:
    return [item for part in text.split(",") if (item := part.strip())]


def values_of(labels: Mapping[str, str], data: Mapping[str, str]) -> dict[str, str]:
    """What a member publishes."""
    return {key: value.strip() for key, value in {**labels, **data}.items()}


@dataclass(frozen=True)
class Requirements:
    """What every member of a group must publish. It is false if it has no entry."""

    at_least: Mapping[str, str] = field(default_factory=dict)
    supports: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.at_least or self.supports)

    def __str__(self) -> str:
        return "; ".join(self.entries()) or "none"

    def entries(self) -> list[str]:
        return [
            *(f"at-least {key}={version}" for key, version in sorted(self.at_least.items())),
            *(f"supports {key}={','.join(items)}" for key, items in sorted(self.supports.items())),
        ]

    def includes(
        self,
        *,
        at_least: Mapping[str, str] | None = None,
        supports: Mapping[str, str | Sequence[str]] | None = None,
    ) -> bool:
        """Whether every member that may join meets these conditions too."""
        for key, version in (at_least or {}).items():
            if _why_below(self.at_least.get(key, ""), version):
                return False
        return all(
            {*split_list(items if isinstance(items, str) else ",".join(items))}
            <= {*self.supports.get(key, ())}
            for key, items in (supports or {}).items()
        )

    def unmet(self, values: Mapping[str, str]) -> dict[str, str]:
        """What is wrong with each key that fails. The text may hold any character."""
        problems = {}
        for key in {**self.at_least, **self.supports}:
            if not (value := values.get(key)):
                problems[key] = f"has no {key}"
                continue
            problem = _why_below(value, self.at_least[key]) if key in self.at_least else None
            items = split_list(value)
            if lacks := [each for each in self.supports.get(key, ()) if each not in items]:
                problem = problem or f"without {_short(','.join(lacks))}"
            if problem:
                problems[key] = f"has {key}={_short(value)}, {problem}"
        return problems


NO_REQUIREMENTS = Requirements()


def _short(text: str) -> str:
    return text if len(text) <= 120 else text[:117] + "..."


def _why_below(value: str, least: str) -> str | None:
    version, wanted = parse_version(value), parse_version(least)
    if wanted is None:
        raise ValueError(f"{least!r} is not a version number")
    if version is None:
        return "which is not a version number"
    return f"below {least}" if version.is_below(wanted) else None


def merged(old: Requirements, new: Requirements) -> Requirements:
    """Both together. A lower version never replaces a higher one."""
    higher = {key: v for key, v in new.at_least.items() if not old.includes(at_least={key: v})}
    supports = {
        key: [*dict.fromkeys([*old.supports.get(key, ()), *new.supports.get(key, ())])]
        for key in {**old.supports, **new.supports}
    }
    return Requirements({**old.at_least, **higher}, supports)


class Pending(NamedTuple):
    """A `require` is checking whether the group meets these requirements."""

    id: str
    requirements: Requirements
    expires: int  # By the server's clock.

    def has_expired(self, time: float) -> bool:
        """One that would last far too long was dated by a wrong clock."""
        return not 0 < self.expires - time <= 2 * LONGEST_PENDING_SECONDS


class Record(NamedTuple):
    committed: Requirements = NO_REQUIREMENTS
    pending: tuple[Pending, ...] = ()

    def with_pending(self, entry: Pending) -> Self:
        return self._replace(pending=(*self.pending, entry))

    def without(self, ids: Collection[str]) -> Self:
        return self._replace(pending=tuple(each for each in self.pending if each.id not in ids))

    def without_expired(self, time: float) -> Self:
        return self.without([each.id for each in self.pending if each.has_expired(time)])

    def commit(self, entry: Pending) -> Self:
        """Nothing changes if the entry is gone, because a member may have joined since."""
        if entry not in self.pending:
            return self
        committed = merged(self.committed, entry.requirements)
        return self.without([entry.id])._replace(committed=committed)

    def lift(self, keys: Collection[str]) -> Self:
        at_least = {key: v for key, v in self.committed.at_least.items() if key not in keys}
        supports = {key: v for key, v in self.committed.supports.items() if key not in keys}
        return self._replace(committed=Requirements(at_least, supports))

    def pending_against(self, values: Mapping[str, str]) -> list[Pending]:
        return [each for each in self.pending if each.requirements.unmet(values)]


class UnreadableRecord(ValueError):
    """The message names the Lease."""


def record_name(group: str) -> str:
    return group + naming.RECORD_SUFFIX


def requirements_document(requirements: Requirements) -> Json:
    return {"atLeast": {**requirements.at_least}, "supports": {**requirements.supports}}


def record_lease(record: Record, namespace: str, group: str, stored: Json | None) -> Json:
    committed = {"version": _FORMAT, **requirements_document(record.committed)}
    pending = {
        each.id: {"expires": each.expires, **requirements_document(each.requirements)}
        for each in record.pending
    }
    annotations = {
        naming.REQUIREMENTS_ANNOTATION: write_object(committed),
        naming.PENDING_ANNOTATION: write_object(pending) if pending else None,
    }
    with contextlib.suppress(UnreadableRecord, KeyError):
        if stored and read_record(stored).committed == record.committed:
            # A person may have written it in another form, and a holder may not change its text.
            del annotations[naming.REQUIREMENTS_ANNOTATION]
    labels = {naming.RECORD_LABEL: group}
    return lease_to_write(stored, namespace, record_name(group), labels, annotations)


def read_record(stored: Json) -> Record:
    """Raises `UnreadableRecord`. To skip a part that we do not know could let an old member in."""
    metadata = stored["metadata"]
    annotations, key = metadata.get("annotations") or {}, naming.REQUIREMENTS_ANNOTATION
    try:
        document = read_annotation(annotations.get(key), LONGEST_RECORD)
        check_format(document.pop("version", None), _FORMAT)
        committed, key = _read_requirements(document), naming.PENDING_ANNOTATION
        entries = read_annotation(annotations.get(key, "{}"), 16 * LONGEST_RECORD)
        return Record(committed, tuple(_read_pending(*each) for each in entries.items()))
    except ValueError as error:
        raise UnreadableRecord(
            f"the Lease {metadata['namespace']}/{metadata['name']} is not a readable record of "
            f"requirements: its annotation {key} {error}; repair it, or delete the Lease and run "
            "`require` again"
        ) from None


def _read_pending(entry_id: str, document: Any) -> Pending:
    expires = document.pop("expires", None) if isinstance(document, dict) else None
    if not (isinstance(expires, int) and abs(expires) < 2**53 and entry_id.isascii()):
        raise ValueError("has an entry that is not valid")
    return Pending(entry_id, _read_requirements(document), expires)


def _read_requirements(document: Json) -> Requirements:
    at_least, supports = document.pop("atLeast", {}), document.pop("supports", {})
    if document or not (isinstance(at_least, dict) and isinstance(supports, dict)):
        raise ValueError('may have only the objects "atLeast" and "supports"')
    if not all(map(naming.is_label_key, [*at_least, *supports])):
        raise ValueError("has a key that is not valid")
    if not all(isinstance(each, str) and parse_version(each) for each in at_least.values()):
        raise ValueError('has a value in "atLeast" that is not a version number in quotes')
    for items in supports.values():
        if not (isinstance(items, list) and items and all(map(is_item, items))):
            raise ValueError('has a value in "supports" that is not a list of words')
    return Requirements({key: v.strip() for key, v in at_least.items()}, supports)


def is_item(text: object) -> bool:
    return isinstance(text, str) and text.isprintable() and split_list(text) == [text]
