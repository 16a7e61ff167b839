"""Holders and collectors that follow the pure rules, on a clock that jumps from event to event."""

import functools
import math
import random
from dataclasses import dataclass, field, replace

from lease_identity.collect.rules import CollectionRule
from lease_identity.hold.rules import Write, WriteProof, next_beat
from lease_identity.kube.rules import Deleted, ServerTime, retry_delay
from lease_identity.lease.lease import Lease
from lease_identity.view.rules.groups import GroupViews
from lease_identity.view.rules.snapshot import Current
from lease_identity.view.rules.state import State
from lease_identity.view.rules.trials import needs_trial
from tests.simulation.timeline import Timeline
from tests.support.values import EPOCH, NAMESPACE, lease
from tests.support.views import scope_of_run

Span = tuple[float, float]


@dataclass(frozen=True)
class HolderPlan:
    interval: float
    duration: int
    skew: float = 0
    starts_at: float = 0
    dies_at: float = math.inf
    stamp_skew: float = 0  # Of the apiserver that takes its writes.
    states_interval: bool = True
    namespace: str = NAMESPACE
    group: str = "g"


@dataclass(frozen=True)
class CollectorPlan:
    holder: HolderPlan
    pauses: tuple[Span, ...] = ()
    event_delay: float = 0  # The maximum. Events keep their order.
    event_loss: float = 0
    date: float | str = 0  # How far the Date header is ahead, or "missing", or "frozen".
    holds: bool = True  # False for `observe`.
    all_namespaces: bool = False


@dataclass(frozen=True)
class Plan:
    holders: tuple[HolderPlan, ...]
    collectors: tuple[CollectorPlan, ...]
    outages: tuple[Span, ...] = ()  # Nothing works.
    refusals: tuple[Span, ...] = ()  # Reads and deletions work, and renewals do not.
    restores: tuple[Span, ...] = ()  # Versions go back, and reads stay at the start of the span.
    webhooks: tuple[tuple[str, Span], ...] = ()  # A refusal for only this namespace or Lease.
    seed: int = 0

    @property
    def all_holders(self) -> list[HolderPlan]:
        return [*self.holders, *(each.holder for each in self.collectors)]

    @property
    def calm_at(self) -> float:
        """From then on, nobody starts or dies, and there is no fault."""
        spans = [*self.outages, *self.refusals, *self.restores]
        spans += [span for _, span in self.webhooks]
        spans += [span for each in self.collectors for span in each.pauses]
        lives = [moment for each in self.all_holders for moment in (each.starts_at, each.dies_at)]
        return max(moment for moment in (*lives, *(end for _, end in spans)) if moment < math.inf)

    @property
    def collected_at(self) -> float:
        """By then every dead holder's Lease must be gone. A longer run would only repeat itself."""
        duration = max(each.duration for each in self.all_holders)
        interval = max(each.interval for each in self.all_holders)
        delay = max(each.event_delay for each in self.collectors)
        return self.calm_at + delay + duration + 10 * interval


@dataclass(frozen=True)
class Deletion:
    at: float
    plan: HolderPlan
    last_renewal: float
    could_have_renewed: bool


def within(spans, now):
    for start, end in spans:  # noqa: SIM110 (`any` is three times slower, and this runs most often)
        if start <= now < end:
            return True
    return False


@dataclass
class World(Timeline):
    plan: Plan
    rule_type: type[CollectionRule] = CollectionRule
    checks_counts: bool = True  # It takes time, and `miscounted` is its only effect.
    version: int = 10**9
    leases: dict[str, Lease] = field(default_factory=dict)
    deletions: list[Deletion] = field(default_factory=list)
    miscounted: list[tuple[float, str]] = field(default_factory=list)

    def __post_init__(self):
        super().__init__()
        self.random = random.Random(self.plan.seed)
        self._cache = None
        for start, end in self.plan.restores:
            self.schedule(start, self._restore)
            self.schedule(end, self._restart)
        self.collectors = [Collector(self, f"c{n}", p) for n, p in enumerate(self.plan.collectors)]
        holders = [Holder(self, f"h{n}", p) for n, p in enumerate(self.plan.holders)]
        self.holders = {holder.name: holder for holder in holders + self.collectors}

    @property
    def up(self):
        return not within(self.plan.outages, self.now)

    def admits(self, lease):
        spans = [span for name, span in self.plan.webhooks if name in (lease.namespace, lease.name)]
        return self.up and not within(spans, self.now)

    def renew(self, holder):
        if not self.admits(holder) or within(self.plan.refusals, self.now):
            return None
        self.version += 1
        before = self.leases.get(holder.name)
        stamp = (EPOCH + self.now + holder.plan.stamp_skew) // 1
        self.leases[holder.name] = written = lease(
            holder.name,
            namespace=holder.plan.namespace,
            group=holder.plan.group,
            renewed=self.now,
            skew=holder.plan.skew,
            version=self.version,
            uid=before.uid if before else f"uid-{self.version}",
            created=before.created if before else stamp,
            stamp=stamp,
            duration=holder.plan.duration,
            interval=holder.plan.interval if holder.plan.states_interval else None,
        )
        self._announce(written)
        return written

    def delete(self, judged):
        stored = self.leases.get(judged.name)
        if (
            not self.up
            or not stored
            or (stored.uid, stored.resource_version) != (judged.uid, judged.resource_version)
        ):
            return
        holder = self.holders[judged.name]
        self.deletions.append(
            Deletion(self.now, holder.plan, holder.renewals.latest, holder.never_held_back())
        )
        del self.leases[judged.name]
        self.version += 1
        self._announce(Deleted(judged.namespace, judged.name, self.version))

    def listing(self):
        return self._cache or (list(self.leases.values()), self.version)

    def _restore(self):
        self._cache = self.listing()
        self.version -= 10**6
        for name, stored in self.leases.items():
            self.leases[name] = replace(stored, resource_version=stored.resource_version - 10**6)

    def _restart(self):
        if not within(self.plan.restores, self.now):
            self._cache = None

    def _announce(self, event):
        for collector in () if self._cache else self.collectors:
            collector.send_event(event)


class Holder:
    def __init__(self, world, name, plan, pauses=()):
        self.world, self.name, self.plan, self.pauses = world, name, plan, pauses
        self.namespace = plan.namespace
        self.renewals = WriteProof(plan.interval)
        self._failures = 0
        self.act(plan.starts_at, self.beat)

    def act(self, moment, action):
        """Schedule an action for that moment or the end of a pause, unless the holder is dead."""
        while within(self.pauses, moment):
            moment = max(end for start, end in self.pauses if start <= moment < end)
        if moment < self.plan.dies_at:
            self.world.schedule(moment, action)

    def never_held_back(self):
        """Whether the API is the only reason why it has not renewed since its last renewal."""
        since, now = self.renewals.latest, self.world.now
        paused = any(start <= now and end >= since for start, end in self.pauses)
        return now < self.plan.dies_at and not paused

    def beat(self):
        now, interval, chance = self.world.now, self.plan.interval, self.world.random.random()
        if written := self.world.renew(self):
            self._failures = 0
            self.renewals.succeeded(now, now)
            self.wrote(written)
            self.act(next_beat(self.plan.starts_at, now + 1e-6, interval, chance), self.beat)
        else:
            self._failures += 1
            self.renewals.failed("refused")
            self.act(now + retry_delay(self._failures, interval, None, chance), self.beat)

    def wrote(self, written):
        pass


class Collector(Holder):
    def __init__(self, world, name, plan):
        super().__init__(world, name, plan.holder, plan.pauses)
        interval = self.plan.interval
        scope = scope_of_run(group="g", renew_interval=interval, all_namespaces=plan.all_namespaces)
        self.views = GroupViews(
            scope, self.renewals if plan.holds else None, f"holder-{name}", makes_trials=plan.holds
        )
        self.view = self.views.named[0]
        rule = world.rule_type(name, self.plan.duration, self.renewals)
        self._rule_for = functools.cache(rule.for_group)
        self._faults = plan
        self._server = ServerTime()
        self._last_event_at = 0
        self._watches = 0
        self.act(self.plan.starts_at, self.look)

    def instant(self, reply=False):
        now, date = self.world.now, self._faults.date
        if reply and date != "missing":
            time = self.plan.starts_at if date == "frozen" else now + date
            self._server.note((EPOCH + time) // 1, now, now)
        return self._server.instant(now, EPOCH + now + self.plan.skew)

    def beat(self):
        if self._faults.holds:
            super().beat()

    def wrote(self, written):
        self.views.own_write(Write(written, None, self.world.now), self.instant(reply=True))

    def send_event(self, event):
        world = self.world
        if world.now < self.plan.starts_at or world.random.random() < self._faults.event_loss:
            return

        def receive(watch=self._watches):
            if watch == self._watches > 0:  # No watch starts before the first LIST.
                self.views.apply(event, self.instant())
                self._check_counts()

        delay = world.random.random() * self._faults.event_delay
        self._last_event_at = max(self._last_event_at, world.now + delay)
        self.act(self._last_event_at, receive)

    def look(self):
        world = self.world
        if world.now >= self.views.next_list_at():
            self._list()
        self._trial_renewals()
        for view in self.views:
            rule = self._rule_for(view)
            for observed in view.store.leases.values() if rule.active(view, world.now) else ():
                if rule.is_due(observed, world.now) and self._passes_trial(view, observed):
                    # The request takes a while, and a pause may delay it for a long time.
                    flight = world.random.random()
                    self.act(world.now + flight, lambda each=observed.lease: world.delete(each))
        self._check_counts()
        self.act(world.now + self.plan.interval / 4, self.look)

    def _trial_renewals(self):
        for view in self.views if self.views.ready_for_trials(self.world.now) else ():
            for observed in view.trials.due(self.world.now) if view.trials else ():
                if view.trials.due_at(observed) <= self.world.now:
                    self._passes_trial(view, observed)

    def _passes_trial(self, view, observed):
        if view.trials is None or not needs_trial(observed):
            return True
        if passes := self.world.admits(observed.lease):  # A full etcd does not refuse a dry run.
            view.trials.passed(observed, self.world.now)
        else:
            view.trials.failed(observed, "a webhook", self.world.now, self.plan.interval / 2)
        self.views.update(view, self.instant(reply=passes))
        return passes

    def _list(self):
        world, views, progress = self.world, self.views, self.views.progress
        if not world.up:
            views.progress.list_failed(world.now)
            return
        at = self.instant(reply=True)
        leases, version = world.listing()
        if version < progress.listed_resource_version or progress.listed_as_of == -math.inf:
            self._watches += 1  # The Reflector starts a new watch from this LIST.
        views.begin_list(at.now)
        views.add_listed(leases, at)
        views.end_list(version, at)

    def _check_counts(self):
        for view in self.views if self.world.checks_counts else ():
            if isinstance(snapshot := view.snapshot(self.world.now), Current):
                self._check_counts_of(snapshot)

    def _check_counts_of(self, group):
        now = self.world.now
        for name, observed in group.leases.items():
            holder = self.world.holders[name]
            # A clock that is behind is trusted until the holder's first renewal.
            behind = holder.plan.skew < holder.plan.stamp_skew
            excused = holder.pauses or (behind and observed.lease.never_renewed)
            if observed.state(group.as_of) is State.LIVE:
                # Seen late, a stamp that is ahead looks like a holder whose clock is behind.
                seen_late = observed.renewal.seen_at > holder.plan.dies_at + holder.plan.interval
                ahead = max(0, holder.plan.stamp_skew) if seen_late else 0
                lag = 4 * holder.plan.interval + 3 * self.plan.interval
                wrong = now - holder.plan.dies_at > lag + 2 + ahead
            else:
                wrong = now < holder.plan.dies_at and not excused
            if wrong:
                self.world.miscounted.append((now, name))
