"""Puts the parts together, for each kind of instance that counts members."""

import contextlib
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from typing import TYPE_CHECKING

from lease_identity.collect.collector import Collector
from lease_identity.collect.rules import CollectionRule
from lease_identity.gate.records import RecordReader
from lease_identity.hold.heartbeat import Heartbeat
from lease_identity.hold.pod_token import owner_references
from lease_identity.hold.rules import OwnLease
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.resources import page_deadline
from lease_identity.library.instance import Instance
from lease_identity.library.publisher import Publisher
from lease_identity.library.settings import CommandSettings, ObserverSettings, OperatorSettings
from lease_identity.ownership.keeper import Keeper
from lease_identity.ownership.metrics import KeyMetrics
from lease_identity.ownership.taker import KeyTaker
from lease_identity.pods.attendance import Attendance
from lease_identity.pods.expected import ExpectedCounts
from lease_identity.pods.notes import NoteWriter
from lease_identity.pods.reader import PodReader
from lease_identity.pods.settings import ExpectedSettings
from lease_identity.report.events import EventPoster
from lease_identity.report.membership_log import MembershipLog
from lease_identity.runtime.manager import Manager
from lease_identity.runtime.manager_thread import ManagerThread
from lease_identity.runtime.metrics import MetricSources, Source, labels_of
from lease_identity.runtime.settings import SettingError
from lease_identity.runtime.threads import latch
from lease_identity.serve.servers import MemberSources, serving
from lease_identity.view.reflector import Reflector
from lease_identity.view.settings import scope_of_group
from lease_identity.view.trials import TrialRenewals

if TYPE_CHECKING:
    from lease_identity.ownership.command.runner import CommandRunner

_LONGEST_INSTANCE = 128  # Of an Event.

GROUP_TIMEOUT = 30.0  # As long as the kubelet waits for a pod to stop, by default.


def operator_instance(
    cluster: Cluster, settings: OperatorSettings, *, has_group: bool, grace: float | None
) -> Instance:
    """`run`, or with `has_group`, `install()`."""
    owners = () if has_group else owner_references(cluster.pod_token, settings)
    heartbeat = Heartbeat(cluster, settings, owners)
    keeper: Future[Keeper] = latch()
    taker = None
    if has_group:
        keeper.set_result(Keeper(cluster, heartbeat))
        taker = KeyTaker(keeper.result(), lambda: thread.stopped, grace, GROUP_TIMEOUT)
    reflector = Reflector(
        cluster, settings.scope, heartbeat=heartbeat, follower=taker, makes_trials=True
    )
    views, own_pod = reflector.views, settings.profile.pod
    pods = PodReader(cluster, views, own_pod, through_kopf=True) if settings.pods else None
    expected = ExpectedCounts(cluster, views, settings.expectation, own_pod, pods=pods)
    attendance = Attendance(cluster, views, expected, pods)
    runnables = [heartbeat, reflector, TrialRenewals(cluster, reflector), *expected.runnables]
    if pods is not None:
        runnables += [pods, NoteWriter(cluster, reflector, pods)]

    events = _event_poster(cluster, heartbeat.own) if settings.events else None
    rule = CollectionRule(heartbeat.own.name, settings.lease_duration, heartbeat.renewals)
    on_deleted = events.report_collection if events else None
    collector = Collector(cluster, settings, rule, reflector, heartbeat.beat, on_deleted)
    log = MembershipLog(reflector, collector.forecast, events.report_changes if events else None)
    records = RecordReader(
        cluster,
        reflector,
        is_asked=has_group or settings.members_listen is not None,
        on_unmet=events.report_unmet if events else None,
    )
    publisher = Publisher(reflector, records, taker) if has_group else None
    others = collector, log, records, events, taker, publisher
    runnables += [each for each in others if each is not None]

    labels = labels_of(settings.namespace, settings.group)
    metrics = MetricSources(labels, [*runnables, expected, attendance, KeyMetrics(views, taker)])
    members = MemberSources(reflector, attendance, records, taker)
    thread: ManagerThread = ManagerThread(serving(cluster, settings, runnables, metrics, members))
    if publisher is not None:
        publisher.runs_in(thread, metrics)
    return Instance(cluster, heartbeat, thread, keeper, publisher, pods.reports if pods else None)


def observer_manager(cluster: Cluster, settings: ObserverSettings) -> Manager:
    reflector = Reflector(cluster, scope := settings.scope)
    pods = PodReader(cluster, reflector.views) if settings.pods else None
    expected = ExpectedCounts(cluster, reflector.views, settings.expectation, pods=pods)
    attendance = Attendance(cluster, reflector.views, expected, pods)
    records = RecordReader(cluster, reflector, is_asked=settings.members_listen is not None)
    log = MembershipLog(reflector)
    runnables = [reflector, records, *expected.runnables, *filter(None, [pods]), log]
    labels = labels_of(*scope.main_group) if scope.groups else labels_of(scope.read_namespace)
    metrics = MetricSources(labels, [*runnables, expected, attendance, KeyMetrics(reflector.views)])
    members = MemberSources(reflector, attendance, records)
    return serving(cluster, settings, runnables, metrics, members)


def command_manager(
    cluster: Cluster, settings: CommandSettings, command: Sequence[str]
) -> "tuple[Manager, CommandRunner]":
    """`exec`."""
    from lease_identity.ownership.command.runner import CommandRunner  # Not on Windows.

    heartbeat = Heartbeat(cluster, settings)
    keeper = Keeper(cluster, heartbeat, only_key=settings.key)
    taker = KeyTaker(keeper, lambda: runner.status.done(), 0, 0)
    runner: CommandRunner = CommandRunner(taker, settings.key, command)
    reflector = Reflector(cluster, scope_of_group(settings), heartbeat=heartbeat, follower=taker)
    taker.follow(reflector)
    taker.holdings.take_keys()
    labels = labels_of(settings.namespace, settings.group)
    metrics = MetricSources(labels, [heartbeat, KeyMetrics(reflector.views, taker)])
    return serving(cluster, settings, [heartbeat, reflector, taker, runner], metrics, None), runner


def group_publisher(
    cluster: Cluster,
    settings: ExpectedSettings,
    holder: Instance | None = None,
    grace: float | None = None,
    patience: float | None = None,
) -> Publisher:
    """It runs in the thread of its `holder`, because its view needs each renewal, and in order."""
    heartbeat = holder.heartbeat if holder else None
    taker = None
    if holder is not None:
        with contextlib.suppress(InvalidStateError):  # Another Group was first.
            holder.keeper.set_result(Keeper(cluster, holder.heartbeat))
        taker = KeyTaker(holder.keeper.result(), lambda: thread.stopped, grace, patience)
        taker.holdings.take_keys()
    reflector = Reflector(cluster, settings.scope, heartbeat=heartbeat, follower=taker)
    own_pod = heartbeat.settings.profile.pod if heartbeat else None
    expected = ExpectedCounts(cluster, reflector.views, settings.expectation, own_pod)
    records = RecordReader(cluster, reflector)
    publisher = Publisher(reflector, records, taker)
    manager = Manager([reflector, records, *expected.runnables, *filter(None, [taker]), publisher])
    thread: ManagerThread = ManagerThread(
        manager, publisher.wait_for_first_list, holder.thread if holder else None
    )
    parts: list[Source] = [*filter(None, [heartbeat]), reflector, expected, records]
    parts += [Attendance(cluster, reflector.views, expected), KeyMetrics(reflector.views, taker)]
    publisher.runs_in(thread, MetricSources(labels_of(*settings.scope.main_group), parts))
    return publisher


def _event_poster(cluster: Cluster, own: OwnLease) -> EventPoster:
    from lease_identity.runtime.installs import MissingPackage, need

    try:
        need("this", "kubernetes")
    except MissingPackage as error:
        raise SettingError("events", str(error)) from None
    from lease_identity.report.event_client import EventClient  # Slow to import.

    interval, pod = own.settings.renew_interval, own.settings.profile.pod
    instance = (pod.name if pod else own.name)[:_LONGEST_INSTANCE]
    return EventPoster(EventClient(cluster, instance, page_deadline(interval)), interval)
