"""Three `run` processes in one group, and what must be true for them after any fault."""

import time
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

import psutil

from tests.faults.logs import check_log
from tests.faults.member import DURATION, INTERVAL, Member
from tests.faults.monitor import Counts, Monitor, read_counts
from tests.faults.proxy import Proxy
from tests.support.api import AdminApi
from tests.support.launcher import Launcher
from tests.support.waiting import wait_for_value, wait_until

ALL_LIVE = Counts(live=3)
WITNESS = 6 * INTERVAL
# After this time, a collector without safeguards would have deleted every Lease.
LONG = DURATION + WITNESS + INTERVAL

_READY_WITHIN = 5 * INTERVAL
_MOST_THREADS = 12
_MOST_FILES = 40


def let_it_last(seconds: float) -> None:
    time.sleep(seconds)


class Fleet:
    def __init__(self, api: AdminApi, launcher: Launcher, proxy: Proxy, folder: Path) -> None:
        self.api = api
        self.proxy = proxy
        self.monitor = Monitor()
        self.members = [Member(name, api, folder) for name in "abc"]
        self.most_repeats = 1  # Of one warning in a log. A test of several outages raises it.
        self._everyone = list(self.members)
        self._launcher = launcher
        self._uids: dict[Member, str] = {}
        self._collectable: set[Member] = set()
        self._recreated: set[Member] = set()

    def __iter__(self):
        return iter(self.members)

    # Before the fault

    def use_proxy(self) -> None:
        for member in self:
            member.cluster = {
                "server": self.proxy.url,
                "certificate-authority": str(self.proxy.ca_file),
            }

    def start(self, truth: Counts = ALL_LIVE) -> None:
        """Return when all are ready, have renewed, count each other and watch."""
        self._spawn()
        for member in self:
            wait_until(lambda member=member: self._watches(member), 60)
        for member in self:
            member.instance.wait_ready()
        self.note_leases()
        wait_until(lambda: all(self._has_renewed(member) for member in self))
        self.wait_for_counts(truth)
        self.monitor.expect(truth)
        for member in self:
            member.started_at = len(member.instance.log)
            self.monitor.follow(member)

    def start_into_a_fault(self) -> None:
        """Return when all listen. Their Leases will come one by one; then call `note_leases`."""
        self._spawn()
        self.monitor.expect(*(Counts(live=n) for n in (1, 2, 3)))
        for member in self:
            member.instance.wait_listening(60)
            self.monitor.follow(member)

    def note_leases(self) -> None:
        for member in self:
            lease = wait_until(lambda member=member: self.api.get_lease(member.lease))
            self._uids[member] = lease["metadata"]["uid"]

    # Exceptions to the rules, which a test has to ask for

    def expect_recreation(self, *members: Member) -> None:
        """The test itself removes their Leases."""
        self._recreated.update(members)

    def expect_collection(self, member: Member) -> None:
        """Only this member will stop renewing for a long time, so the others should collect it."""
        self._collectable.add(member)
        self._recreated.add(member)

    def dismiss(self, member: Member) -> None:
        """The test is about to stop this member."""
        self.monitor.leave(member)
        self.members.remove(member)

    # After the fault

    def recovers(self, truth: Counts = ALL_LIVE) -> None:
        """Call this when the fault ends."""
        __tracebackhide__ = True
        self.wait_ready()
        self.wait_for_counts(truth)
        self.monitor.expect(truth)
        self._still_collects(truth)
        self.check()

    def wait_ready(self) -> None:
        """Call this when the fault ends: all must be ready together within 5 intervals."""
        __tracebackhide__ = True
        ended = time.monotonic()
        wait_until(
            lambda: {member: member.instance.get("/readyz") for member in self},
            _READY_WITHIN,
            satisfies=lambda replies: all(status == 200 for status, _ in replies.values()),
            what="all to be ready",
        )
        took = time.monotonic() - ended
        print(f"ready {took / INTERVAL:.1f} intervals after the fault")
        assert took <= _READY_WITHIN

    def wait_for_counts(self, truth: Counts, members: list[Member] | None = None) -> None:
        __tracebackhide__ = True
        for member in members or self:
            wait_for_value(lambda member=member: read_counts(member), truth)

    def check(self) -> None:
        __tracebackhide__ = True
        for member in self:
            assert member.instance.running, f"{member} has exited"
            self._check_lease(member)
            self._wait_for_the_watch(member)
            process = psutil.Process(member.instance.pid)
            assert process.num_threads() <= _MOST_THREADS, f"{member} leaks threads"
            assert process.num_fds() <= _MOST_FILES, f"{member} leaks sockets"
        self.monitor.check()
        for member in self._everyone:
            check_log(member, self.most_repeats)

    def deletions(self, lease: str | None = None) -> list:
        """The deletions that a member requested and that succeeded."""
        events = self.api.audit(verb=("delete", "deletecollection"), resource="leases", name=lease)
        return [event for event in events if event.status == 200]

    def _spawn(self) -> None:
        for member in self:
            member.instance = self._launcher.start(
                "run",
                kubeconfig=member.write_kubeconfig(),
                env=member.env,
                prefix=member.prefix,
                hostname=member.name,
                renew_interval=f"{INTERVAL:g}s",
                lease_duration=f"{DURATION:g}s",
                log_level="debug",
            )

    def _still_collects(self, truth: Counts) -> None:
        """Check that collection still works, because a stopped collector also deletes nothing."""
        with_canary = truth._replace(expired=truth.expired + 1)
        self.monitor.expect(truth, with_canary)
        canary = self.api.create_lease(age=7200)["metadata"]["name"]
        self.wait_for_counts(with_canary)
        for member in self:
            wait_for_value(lambda member=member: member.instance.metric("gc_active"), 1)
        wait_until(lambda: self.deletions(canary))
        self.monitor.expect(truth)
        self.wait_for_counts(truth)

    def _check_lease(self, member: Member) -> None:
        if member not in self._collectable:
            assert not self.deletions(member.lease), f"the Lease of {member} was collected"
        lease = self.api.get_lease(member.lease)
        assert lease, f"{member} has no Lease"
        recreated = lease["metadata"]["uid"] != self._uids[member]
        assert recreated == (member in self._recreated), f"{member}: recreated is {recreated}"

    def _wait_for_the_watch(self, member: Member) -> None:
        """With a dead watch the counts stay correct, at the cost of a LIST every 1.5 intervals."""

        def longest_recent_rest() -> float:
            times = [event.received for event in self._requests(member, "list")[-2:]]
            times.append(datetime.now(UTC))
            return max(later - earlier for earlier, later in pairwise(times)).total_seconds()

        wait_until(
            longest_recent_rest,
            satisfies=lambda rest: rest > 3 * INTERVAL,
            what=f"{member} to rely on its watch again",
        )

    def _has_renewed(self, member: Member) -> bool:
        """Until the server records a renewal, a Lease is judged by its own renewTime."""
        metadata = self.api.get_lease(member.lease)["metadata"]
        stamps = [entry["time"] for entry in metadata["managedFields"]]
        return max(stamps) > metadata["creationTimestamp"]

    def _watches(self, member: Member) -> bool:
        assert member.instance.running, f"{member} has exited"
        return bool(self._requests(member, "watch"))

    def _requests(self, member: Member, verb: str) -> list:
        return self.api.audit(verb=verb, user=member.account.user, resource="leases")
