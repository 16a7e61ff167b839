"""The loops that hold one Lease, and their thread. This loads no view, to keep a holder small."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lease_identity.hold.heartbeat import Heartbeat
from lease_identity.hold.requirement_check import REFRESH_SECONDS
from lease_identity.hold.settings import HolderSettings
from lease_identity.kube.cluster import Cluster, load_cluster
from lease_identity.kube.settings import ClusterSettings
from lease_identity.lease.profile import Profile
from lease_identity.library.settings import IdentitySettings, SidecarSettings
from lease_identity.runtime.manager import Manager
from lease_identity.runtime.manager_thread import ManagerThread
from lease_identity.runtime.metrics import MetricSources, Source, labels_of
from lease_identity.runtime.threads import latch
from lease_identity.serve.servers import MemberSources, serving
from lease_identity.view.settings import scope_of_group

if TYPE_CHECKING:
    from lease_identity.library.publisher import Publisher
    from lease_identity.ownership.keeper import Keeper
    from lease_identity.pods.reader import PodReports


class Instance(NamedTuple):
    cluster: Cluster
    heartbeat: Heartbeat
    thread: ManagerThread
    keeper: "Future[Keeper]"  # The first `Group` sets it.
    publisher: "Publisher | None" = None
    pods: "PodReports | None" = None


def identity_instance(cluster: Cluster, settings: HolderSettings) -> Instance:
    heartbeat = Heartbeat(cluster, settings)
    thread = ManagerThread(Manager([heartbeat]), heartbeat.wait_for_the_lease)
    return Instance(cluster, heartbeat, thread, latch())


def sidecar_manager(cluster: Cluster, settings: SidecarSettings) -> Manager:
    """It exports no counts. They would hide from the alerts that all collectors are down."""
    heartbeat = Heartbeat(cluster, settings)
    labels = labels_of(settings.namespace, settings.group)
    if not settings.serves_members:
        return serving(cluster, settings, [heartbeat], MetricSources(labels, [heartbeat]), None)
    from lease_identity.gate.records import RecordReader
    from lease_identity.ownership.lender import Lender
    from lease_identity.ownership.metrics import KeyMetrics
    from lease_identity.pods.attendance import Attendance
    from lease_identity.view.reflector import Reflector

    lender = Lender(cluster, heartbeat) if settings.take_keys else None
    reflector = Reflector(cluster, scope_of_group(settings), heartbeat=heartbeat, follower=lender)
    records = RecordReader(cluster, reflector)
    members = MemberSources(reflector, Attendance(cluster, reflector.views), records, lender)
    runnables = [heartbeat, reflector, *([records] if settings.members_listen else [])]
    parts: list[Source] = [heartbeat]
    if lender is not None:
        lender.follow(reflector)
        runnables.append(lender)
        parts.append(KeyMetrics(reflector.views, lender))
    return serving(cluster, settings, runnables, MetricSources(labels, parts), members)


def load_now_and_later(settings: ClusterSettings) -> tuple[Cluster, Callable[[], Cluster]]:
    """The cluster, and a way to load it again even if the program has changed its folder."""
    kubeconfig, context = settings.kubeconfig, settings.context
    path = kubeconfig and Path(os.path.expanduser(kubeconfig)).absolute()  # noqa: PTH111
    return load_cluster(kubeconfig, context), lambda: load_cluster(path, context)


class Instances:
    """Each start, and each forked process, gets a new instance."""

    def __init__(self, settings: IdentitySettings, assemble: Callable[[Cluster], Instance]) -> None:
        self._assemble = assemble
        cluster, self._load_again = load_now_and_later(settings)
        # By process id, oldest first. A child keeps its parent's instance: if Python freed it, that
        # would close connections that the parent still uses.
        self._by_process = {os.getpid(): assemble(cluster)}
        self._profile = settings.profile
        # By process id too, because a lock that is held during a fork stays held in the child.
        self._locks: dict[int, threading.RLock] = {}

    @property
    def current(self) -> Instance:
        """This process's. In a child that has none yet, the parent's, if that was started."""
        if own := self._by_process.get(os.getpid()):
            return own
        *_, inherited = self._by_process.copy().values()
        if inherited.thread.launched:
            return inherited
        return self._by_process.setdefault(os.getpid(), self._assemble(inherited.cluster))

    def start(self) -> Future[None]:
        """Start the current instance, or a new one if that has stopped."""
        instance = self.current
        if instance.thread.stopped:
            # The parent may have been in the middle of a login.
            cluster = self._load_again() if instance.thread.inherited else instance.cluster
            instance = self._by_process[os.getpid()] = self._assemble(cluster)
        self.update(lambda profile: profile)  # A new instance starts from the original settings.
        return instance.thread.start()

    def update(self, change: Callable[[Profile], Profile]) -> None:
        """Change the profile of this instance, and of all later ones."""
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            profile, instance = change(self._profile), self.current
            if instance.thread.running:
                refresh = partial(_refresh_requirements, instance)
                instance.heartbeat.requirements.check_update(self._profile, profile, refresh)
            self._profile = profile
            if not instance.thread.stopped:
                instance.heartbeat.announcement.publish(profile)


def _refresh_requirements(instance: Instance) -> None:
    """During an outage, `update()` must not wait."""
    if instance.heartbeat.renewals.problem is None:
        instance.thread.run(instance.heartbeat.requirements.refresh, REFRESH_SECONDS)
