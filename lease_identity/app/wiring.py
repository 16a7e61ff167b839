"""Builds the loops of an instance. Each gets its own connections, so that none waits on another."""

import asyncio
import uuid

from lease_identity.core.claim import make_claim
from lease_identity.core.collection import CollectionRule
from lease_identity.core.probe_settings import ProbeSettings
from lease_identity.core.renewals import longest_login_pause, request_deadline
from lease_identity.core.scope import Scope
from lease_identity.core.settings import CollectorSettings, HolderSettings
from lease_identity.kube.api import Api
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.leases import LeaseClient
from lease_identity.loops.collector import Collector
from lease_identity.loops.heartbeat import Heartbeat
from lease_identity.loops.narrator import Narrator
from lease_identity.loops.parts import Parts
from lease_identity.loops.plain_watch import PlainWatcher
from lease_identity.loops.prober import Prober
from lease_identity.loops.viewer import Viewer

_SHORTEST_DEADLINE = 1.0  # A page of Leases takes its time, however short the interval.


def wire_holder(cluster: Cluster, settings: HolderSettings, probe: ProbeSettings | None) -> Parts:
    """A heartbeat, and the probe that it follows."""
    parts = Parts(settings.renew_interval)
    # A holder that is back much later than the others is miscounted, and may be collected.
    cluster.limit_pauses(longest_login_pause(parts.interval))
    if probe is not None:
        from lease_identity.probes.check import make_check

        parts.prober = Prober(probe, make_check(probe), parts.interval)
        parts.loops.append(parts.prober)
    leases = _client(cluster, parts, settings.namespace, request_deadline(parts.interval))
    parts.heartbeat = Heartbeat(make_claim(settings, uuid.uuid4()), leases, parts.prober)
    parts.loops.append(parts.heartbeat)
    return parts


def wire_reader(cluster: Cluster, scope: Scope, *, narrate: bool = False) -> Parts:
    """A view and its watch."""
    parts = Parts(scope.renew_interval)
    viewer = parts.viewer = Viewer(scope, _client(cluster, parts, scope.namespace))
    parts.watcher = PlainWatcher(viewer, _client(cluster, parts, scope.namespace))
    parts.loops += [viewer, parts.watcher]
    if narrate:
        parts.loops += [Narrator(viewer, group) for group in scope.groups]
    return parts


def wire_operator(
    cluster: Cluster,
    settings: HolderSettings,
    probe: ProbeSettings | None,
    scope: Scope,
    gc: CollectorSettings,
) -> Parts:
    """A holder that also counts and collects, with kopf as its watch."""
    from lease_identity.app.kopf_watcher import KopfWatcher

    parts = wire_holder(cluster, settings, probe)
    heartbeat = parts.heartbeat
    assert heartbeat is not None
    claim, namespace = heartbeat.claim, scope.namespace

    viewer = Viewer(scope, _client(cluster, parts, namespace), heartbeat.renewals, claim.holder)
    parts.viewer, heartbeat.on_write = viewer, viewer.note_own_write
    parts.watcher = KopfWatcher(
        viewer, cluster.server, lambda: _client(cluster, parts, namespace, sockets=4)
    )
    parts.loops += [viewer, parts.watcher]

    rule = CollectionRule(claim.name, settings.lease_duration, heartbeat.renewals)
    slots = asyncio.Semaphore(gc.concurrency)
    for group in scope.groups:
        leases = _client(cluster, parts, namespace, sockets=gc.concurrency)
        collector = Collector(gc, rule, group, viewer, leases, heartbeat.beat, slots)
        parts.collectors[group] = collector
        parts.loops += [collector, Narrator(viewer, group, collector.forecast)]
    return parts


def _client(
    cluster: Cluster, parts: Parts, namespace: str, deadline: float | None = None, sockets: int = 1
) -> LeaseClient:
    deadline = deadline or max(parts.interval, _SHORTEST_DEADLINE)
    return LeaseClient(Api(cluster, parts.clock, deadline, sockets), namespace)
