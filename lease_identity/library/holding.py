"""A program's heartbeat and its thread. Each start, and each forked process, gets new ones."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

from lease_identity.hold.heartbeat import Heartbeat
from lease_identity.hold.rules import HolderState
from lease_identity.kube.cluster import Cluster, StrPath, load_cluster
from lease_identity.lease.profile import Profile
from lease_identity.runtime.manager_thread import ManagerThread

Assemble = Callable[[Cluster], tuple[Heartbeat, ManagerThread]]


class Run(NamedTuple):
    cluster: Cluster
    heartbeat: Heartbeat
    thread: ManagerThread


def load_now_and_later(
    kubeconfig: StrPath | None, context: str | None
) -> tuple[Cluster, Callable[[], Cluster]]:
    """The cluster, and a way to load it again even if the program has changed its folder."""
    cluster = load_cluster(kubeconfig, context)
    path = kubeconfig and Path(os.path.expanduser(kubeconfig)).absolute()  # noqa: PTH111
    return cluster, lambda: load_cluster(path, context)


class Holding:
    def __init__(self, kubeconfig: StrPath | None, context: str | None, assemble: Assemble) -> None:
        self._assemble = assemble
        cluster, self._load_again = load_now_and_later(kubeconfig, context)
        # By process id, oldest first. A child keeps its parent's run: if Python freed that run, it
        # would close connections that the parent still uses.
        self._runs = {os.getpid(): self._new_run(cluster)}
        self._profile = self.run.heartbeat.claim.settings.profile
        # By process id too, because a lock that is held during a fork stays held in the child.
        self._locks: dict[int, threading.RLock] = {}

    @property
    def run(self) -> Run:
        """This process's run. In a child that has none yet, the parent's, if that was started."""
        if own := self._runs.get(os.getpid()):
            return own
        *_, inherited = self._runs.copy().values()
        if inherited.thread.launched:
            return inherited
        return self._runs.setdefault(os.getpid(), self._new_run(inherited.cluster))

    @property
    def state(self) -> HolderState:
        run = self.run
        return HolderState.STOPPED if run.thread.stopped else run.heartbeat.renewals.state

    def start(self) -> Future[None]:
        """Start the run, or a new one if it has stopped."""
        run = self.run
        if run.thread.stopped:
            cluster = run.cluster
            if run.thread.inherited:  # The parent may have been in the middle of a login.
                cluster = self._load_again()
            run = self._runs[os.getpid()] = self._new_run(cluster)
        self.update(lambda profile: profile)  # A new run starts from the original settings.
        return run.thread.start()

    def update(self, change: Callable[[Profile], Profile]) -> None:
        """Change the profile of this run, and of all later runs."""
        with self._locks.setdefault(os.getpid(), threading.RLock()):
            self._profile = change(self._profile)
            if not (run := self.run).thread.stopped:
                run.heartbeat.announcement.publish(self._profile)

    def _new_run(self, cluster: Cluster) -> Run:
        return Run(cluster, *self._assemble(cluster))
