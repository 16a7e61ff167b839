"""What any reader can tell about the owners from the members' Leases alone, without the roster."""

from collections.abc import Iterator

from lease_identity.lease.key_report import KeyReport, Place, key_digest, read_key_report
from lease_identity.ownership.rules.elders import says_it_may_own
from lease_identity.ownership.rules.share import Seed, seed_of
from lease_identity.view.rules.snapshot import Current
from lease_identity.view.rules.state import ObservedLease


def _takers(group: Current) -> Iterator[tuple[ObservedLease, KeyReport | None]]:
    for each in group.leases.values():
        if says_it_may_own(each.lease) and each.on_time(group.as_of):
            yield each, read_key_report(each.lease.profile.key_report)


class Routes:
    def __init__(self, group: Current) -> None:
        self.group = group
        self._ranked: dict[Seed, ObservedLease] = {}
        self._holders: list[tuple[frozenset[bytes], ObservedLease]] = []
        for each, report in _takers(group):
            if report is None or report.place is Place.IN:
                self._ranked[seed_of(each.lease.name, report.role.only if report else "")] = each
            if report is not None and report.held:
                self._holders.append((report.held, each))

    @property
    def is_empty(self) -> bool:
        return not self._ranked

    def owner(self, key: str) -> ObservedLease | None:
        digest = key_digest(key)
        for held, each in self._holders:
            if digest in held:
                return each
        seed = max(self._ranked, key=lambda seed: seed.rank(key), default=None)
        return self._ranked[seed] if seed and seed.rank(key) else None


def reported_unowned_seconds(group: Current) -> float | None:
    """The longest time that a member reports. None if none reports one."""
    times = (report.unowned_seconds for _, report in _takers(group) if report is not None)
    return max((each for each in times if each is not None), default=None)
