"""What runs while a `Group` is entered. Each entry gets a new run."""

from typing import NamedTuple

from lease_identity.kube.cluster import Cluster
from lease_identity.library.holding import Run
from lease_identity.library.publisher import GroupSnapshot, Publisher
from lease_identity.pods.expected import expected_counts
from lease_identity.pods.settings import Expectation
from lease_identity.runtime.manager import Manager
from lease_identity.runtime.manager_thread import ManagerThread
from lease_identity.view.reflector import HolderReflector, Reflector
from lease_identity.view.rules.groups import GroupViews
from lease_identity.view.rules.scope import Scope


class GroupRun(NamedTuple):
    thread: ManagerThread
    publisher: Publisher

    def latest(self) -> GroupSnapshot | None:
        """None after it has stopped, and in a forked child."""
        snapshot = self.publisher.snapshot  # First, because the last one is never replaced.
        return None if self.thread.stopped else snapshot


def reader_run(cluster: Cluster, scope: Scope, expectation: Expectation) -> GroupRun:
    reflector = Reflector(cluster, GroupViews(scope))
    expected = expected_counts(cluster, reflector.views, expectation)
    return _assemble(Publisher(reflector, expected, None), None)


def member_run(holder: Run, scope: Scope, expectation: Expectation) -> GroupRun:
    """It runs in the heartbeat's thread, because its view needs each renewal, and in order."""
    cluster, heartbeat = holder.cluster, holder.heartbeat
    reflector = HolderReflector(cluster, heartbeat, scope, may_take_keys=True)
    own_pod = heartbeat.claim.settings.profile.pod
    expected = expected_counts(cluster, reflector.views, expectation, own_pod)
    publisher = Publisher(reflector, expected, heartbeat)
    publisher.take_keys()
    return _assemble(publisher, holder.thread)


def _assemble(publisher: Publisher, host: ManagerThread | None) -> GroupRun:
    manager = Manager([publisher.reflector, *publisher.expected.runnables, publisher])
    return GroupRun(ManagerThread(manager, publisher.wait_for_first_list, host), publisher)
