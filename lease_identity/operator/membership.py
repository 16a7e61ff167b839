"""What the operator runs: a heartbeat, a Reflector, and a collector for each group."""

import asyncio
import contextlib
from collections.abc import Mapping
from typing import Any

from lease_identity.collect.collector import Collector
from lease_identity.core.collection import CollectionRule
from lease_identity.core.scope import read_scope
from lease_identity.core.settings import CollectorSettings, check_switch, to_gc_mode
from lease_identity.hold.heartbeat import Heartbeat
from lease_identity.hold.keywords import read_holder
from lease_identity.kube.cluster import Cluster
from lease_identity.library.holding import Holding
from lease_identity.library.identity import Holder
from lease_identity.manager.manager import LoopDied
from lease_identity.manager.runnable import find_runnable
from lease_identity.manager.thread import STOP_SECONDS, ManagerThread, wait_for_async
from lease_identity.serve.servers import Servers
from lease_identity.watch.holder_view import hold_and_watch
from lease_identity.watch.membership_log import MembershipLog
from lease_identity.watch.note_writer import NoteWriter
from lease_identity.watch.pod_reports import PodReports


class Membership:
    """An operator's place in its group. `identity` has the `name`, `holder` and `state`."""

    def __init__(self, keywords: Mapping[str, Any], *, reusable: bool = False) -> None:
        """`keywords` are the flags of `run`. A wrong one raises `SettingError`."""
        self.settings, self._probe = read_holder(keywords)
        self._scope = read_scope(keywords)
        self._gc = CollectorSettings(to_gc_mode(keywords["gc"]), keywords["gc_concurrency"])
        check_switch("pods", keywords["pods"])
        self._watches_pods = keywords["pods"]
        self._servers = Servers(keywords)
        self._holding = Holding(keywords["kubeconfig"], keywords["context"], self._assemble)
        self.identity = Holder(self._holding)
        self._reusable = reusable  # A program may run kopf more than once, as its tests do.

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
        if self._reusable and self.thread.stopped:
            with contextlib.suppress(LoopDied):
                await self.stop()  # The last run may still have the ports.
        await asyncio.wrap_future(self._holding.start() if self._reusable else self.thread.start())

    async def stop(self) -> None:
        await wait_for_async(self.thread.stop(), STOP_SECONDS)

    def _assemble(self, cluster: Cluster) -> tuple[Heartbeat, ManagerThread]:
        heartbeat, reflector = hold_and_watch(cluster, self.settings, self._probe, self._scope)
        runnables = [*heartbeat.runnables, reflector]
        if self._watches_pods:
            pods = PodReports(reflector.interval)
            runnables += [pods, NoteWriter(cluster, reflector, pods)]

        rule = CollectionRule(
            heartbeat.claim.name, self.settings.lease_duration, heartbeat.renewals
        )
        slots = asyncio.Semaphore(self._gc.concurrency)
        for group in self._scope.groups:
            collector = Collector(cluster, self._gc, rule, reflector, group, heartbeat.beat, slots)
            runnables += [collector, MembershipLog(reflector, group, collector.forecast)]
        return heartbeat, ManagerThread(self._servers.manager_for(cluster, runnables))
