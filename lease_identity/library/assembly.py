"""Puts the parts together, for each kind of instance that counts members."""

from lease_identity.collect.collector import Collector
from lease_identity.collect.rules import CollectionRule
from lease_identity.hold.heartbeat import Heartbeat
from lease_identity.hold.rules import OwnLease
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.resources import page_deadline
from lease_identity.library.instance import Instance
from lease_identity.library.publisher import Publisher
from lease_identity.library.settings import ObserverSettings, OperatorSettings
from lease_identity.ownership.rules import OwnershipRule
from lease_identity.pods.expected import ExpectedCounts
from lease_identity.pods.notes import NoteWriter, PodReports
from lease_identity.pods.rules.status import PodStore
from lease_identity.pods.settings import ExpectedSettings
from lease_identity.report.events import EventPoster
from lease_identity.report.membership_log import MembershipLog
from lease_identity.runtime.manager import Manager
from lease_identity.runtime.manager_thread import ManagerThread
from lease_identity.runtime.metrics import MetricSources, Source, labels_of
from lease_identity.serve.servers import MemberSources, serving
from lease_identity.view.reflector import Reflector
from lease_identity.view.trials import TrialRenewals

_LONGEST_INSTANCE = 128  # Of an Event.


def operator_instance(cluster: Cluster, settings: OperatorSettings, *, has_group: bool) -> Instance:
    """`run`, or with `has_group`, `install()`."""
    scope, interval = settings.scope, settings.renew_interval
    heartbeat = Heartbeat(cluster, settings)
    ownership = _ownership(heartbeat) if has_group else None
    reflector = Reflector(cluster, scope, heartbeat=heartbeat, follower=ownership)
    expected = ExpectedCounts(cluster, reflector.views, settings.expectation, settings.profile.pod)
    runnables = [heartbeat, reflector, *expected.runnables]
    if scope.all_namespaces:
        runnables.append(TrialRenewals(cluster, reflector))
    if pods := PodReports(interval) if settings.pods else None:
        runnables += [pods, NoteWriter(cluster, reflector, pods)]

    events = _event_poster(cluster, heartbeat.own) if settings.events else None
    rule = CollectionRule(heartbeat.own.name, settings.lease_duration, heartbeat.renewals)
    on_deleted = events.report_collection if events else None
    collector = Collector(cluster, settings, rule, reflector, heartbeat.beat, on_deleted)
    log = MembershipLog(reflector, collector.forecast, events.report_changes if events else None)
    publisher = Publisher(reflector, heartbeat, ownership) if has_group else None
    runnables += [each for each in (collector, log, events, publisher) if each is not None]

    metrics = MetricSources(labels_of(settings.namespace, settings.group), [*runnables, expected])
    members = MemberSources(reflector, pods.store if pods else PodStore(interval), expected)
    thread = ManagerThread(serving(cluster, settings, runnables, metrics, members))
    if publisher is not None:
        publisher.runs_in(thread, cluster, metrics)
    return Instance(cluster, heartbeat, thread, publisher, pods)


def observer_manager(cluster: Cluster, settings: ObserverSettings) -> Manager:
    reflector = Reflector(cluster, scope := settings.scope)
    expected = ExpectedCounts(cluster, reflector.views, settings.expectation)
    runnables = [reflector, *expected.runnables, MembershipLog(reflector)]
    labels = labels_of(*scope.main_group) if scope.groups else labels_of(scope.read_namespace)
    members = MemberSources(reflector, PodStore(reflector.interval), expected)
    metrics = MetricSources(labels, [reflector, expected])
    return serving(cluster, settings, runnables, metrics, members)


def group_publisher(
    cluster: Cluster, settings: ExpectedSettings, holder: Instance | None = None
) -> Publisher:
    """It runs in the thread of its `holder`, because its view needs each renewal, and in order."""
    heartbeat = holder.heartbeat if holder else None
    ownership = _ownership(heartbeat) if heartbeat else None
    reflector = Reflector(cluster, settings.scope, heartbeat=heartbeat, follower=ownership)
    own_pod = heartbeat.settings.profile.pod if heartbeat else None
    expected = ExpectedCounts(cluster, reflector.views, settings.expectation, own_pod)
    publisher = Publisher(reflector, heartbeat, ownership)
    publisher.take_keys()
    manager = Manager([reflector, *expected.runnables, publisher])
    thread = ManagerThread(
        manager, publisher.wait_for_first_list, holder.thread if holder else None
    )
    parts: list[Source] = [each for each in (heartbeat, reflector, expected) if each is not None]
    publisher.runs_in(thread, cluster, MetricSources(labels_of(*settings.scope.main_group), parts))
    return publisher


def _ownership(heartbeat: Heartbeat) -> OwnershipRule:
    own = heartbeat.own
    return OwnershipRule(own.settings.group, own.name, own.holder, heartbeat.interval)


def _event_poster(cluster: Cluster, own: OwnLease) -> EventPoster:
    from lease_identity.report.event_client import EventClient  # Slow to import.

    interval, pod = own.settings.renew_interval, own.settings.profile.pod
    instance = (pod.name if pod else own.name)[:_LONGEST_INSTANCE]
    return EventPoster(EventClient(cluster, instance, page_deadline(interval)), interval)
