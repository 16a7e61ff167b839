"""What the operator runs: a heartbeat, a Reflector, a collector, and what the flags add."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any

from lease_identity.collect.collector import Collector
from lease_identity.collect.rules import CollectionRule
from lease_identity.collect.settings import CollectorSettings, to_gc_mode
from lease_identity.hold.heartbeat import Heartbeat, new_claim
from lease_identity.hold.rules import Claim
from lease_identity.hold.settings import read_holder
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.leases import page_deadline
from lease_identity.library.group import Group
from lease_identity.library.group_run import GroupRun
from lease_identity.library.holding import Holding
from lease_identity.library.identity import Holder
from lease_identity.library.publisher import Publisher
from lease_identity.pods.expected import expected_counts
from lease_identity.pods.notes import NoteWriter, PodReports
from lease_identity.pods.settings import make_expectation
from lease_identity.report.events import EventPoster
from lease_identity.report.membership_log import MembershipLog
from lease_identity.runtime.manager import LoopDied, find_runnable
from lease_identity.runtime.manager_thread import STOP_SECONDS, ManagerThread, wait_for_async
from lease_identity.runtime.settings import check_switch
from lease_identity.serve.servers import Servers
from lease_identity.view.reflector import HolderReflector
from lease_identity.view.settings import read_scope
from lease_identity.view.trials import DryRuns

_LONGEST_INSTANCE = 128  # Of an Event.


class Membership:
    """An operator's place in its group: its `identity`, and its `group`."""

    def __init__(self, keywords: Mapping[str, Any], *, installed: bool = False) -> None:
        """`keywords` are the flags of `run`, or the keywords of `install()` if it is `installed`.

        A wrong one raises `SettingError`.
        """
        self.settings, self._probe = read_holder(keywords)
        self.scope = read_scope(keywords, holds=True)
        self._expectation = make_expectation(keywords["expected"], self.scope)
        self._gc = CollectorSettings(to_gc_mode(keywords["gc"]), keywords["gc_concurrency"])
        check_switch("pods", keywords["pods"])
        check_switch("events", keywords["events"])
        self._watches_pods, self._posts_events = keywords["pods"], keywords["events"]
        self._installed = installed
        self._takes_keys = installed and keywords["takes_keys"]
        check_switch("takes_keys", self._takes_keys)
        self._servers = Servers(keywords)
        self._holding = Holding(keywords["kubeconfig"], keywords["context"], self._assemble)
        self.identity = Holder(self._holding)
        self.group: Group = OperatorGroup(self._holding)

    @property
    def cluster(self) -> Cluster:
        return self._holding.run.cluster

    @property
    def thread(self) -> ManagerThread:
        return self._holding.run.thread

    @property
    def pods(self) -> PodReports | None:
        return find_runnable(self.thread.manager.runnables, PodReports)

    async def start(self) -> None:
        """Return when the servers listen. This does not wait for the API, which may be down."""
        # A program may run kopf more than once, as its tests do.
        if self._installed and self.thread.stopped:
            with contextlib.suppress(LoopDied):
                await self.stop()  # The last run may still have the ports.
        await asyncio.wrap_future(self._holding.start() if self._installed else self.thread.start())

    async def stop(self) -> None:
        await wait_for_async(self.thread.stop(), STOP_SECONDS)

    def _assemble(self, cluster: Cluster) -> tuple[Heartbeat, ManagerThread]:
        heartbeat = Heartbeat(cluster, new_claim(self.settings), self._probe)
        reflector = HolderReflector(cluster, heartbeat, self.scope, may_take_keys=self._installed)
        own_pod, claim = self.settings.profile.pod, heartbeat.claim
        expected = expected_counts(cluster, reflector.views, self._expectation, own_pod)
        runnables = [*heartbeat.runnables, reflector, *expected.runnables]
        if self.scope.all_namespaces:
            runnables.append(DryRuns(cluster, reflector))
        if self._watches_pods:
            pods = PodReports(reflector.interval)
            runnables += [pods, NoteWriter(cluster, reflector, pods)]

        events = _event_poster(cluster, claim) if self._posts_events else None
        rule = CollectionRule(claim.name, self.settings.lease_duration, heartbeat.renewals)
        on_deleted = events.report_collection if events else None
        collector = Collector(cluster, self._gc, rule, reflector, heartbeat.beat, on_deleted)
        log = MembershipLog(
            reflector, collector.forecast, events.report_changes if events else None
        )
        runnables += [collector, log, *([events] if events else [])]
        publisher = Publisher(reflector, expected, heartbeat)
        runnables += [publisher] if self._installed else []
        if self._takes_keys:
            publisher.take_keys()
        thread = ManagerThread(self._servers.manager_for(cluster, runnables, expected))
        thread.ended.add_done_callback(lambda _: publisher.wake_readers())
        return heartbeat, thread


def _event_poster(cluster: Cluster, claim: Claim) -> EventPoster:
    from lease_identity.report.event_client import EventClient  # Slow to import.

    interval, pod = claim.settings.renew_interval, claim.settings.profile.pod
    instance = (pod.name if pod else claim.name)[:_LONGEST_INSTANCE]
    return EventPoster(EventClient(cluster, instance, page_deadline(interval)), interval)


class OperatorGroup(Group):
    """The operator's startup enters it, and the cleanup leaves it.

    Many operators never serve keys. So a replica takes keys only after it has asked about them.
    """

    def __init__(self, holding: Holding) -> None:
        self._holding = holding
        self._found: GroupRun | None = None

    def _run(self) -> GroupRun | None:
        thread, run = self._holding.run.thread, self._found
        if run is None or run.thread is not thread:  # A search for each `owns()` would be slow.
            publisher = find_runnable(thread.manager.runnables, Publisher)
            run = self._found = GroupRun(thread, publisher) if publisher else None
        return run

    def _start(self) -> ManagerThread:
        raise RuntimeError("the operator enters this Group by itself; use it without `with`")
