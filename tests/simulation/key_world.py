"""Members that own keys by the pure rules. Unlike in `World`, every request takes time."""

import functools
import math
import random
from dataclasses import dataclass, replace

from lease_identity.hold.rules import Write, WriteProof, next_beat
from lease_identity.kube.rules import Deleted, Instant, retry_delay
from lease_identity.lease.down_note import DownNote
from lease_identity.lease.profile import Profile
from lease_identity.ownership.rules import Decision, OwnershipRule, Share
from lease_identity.view.rules.groups import GroupViews
from lease_identity.view.settings import make_scope
from tests.simulation.timeline import Timeline
from tests.simulation.world import Span, within
from tests.support.values import EPOCH, NAMESPACE, lease

KEYS = frozenset(f"key-{number}" for number in range(24))


@dataclass(frozen=True)
class MemberPlan:
    name: str  # Of its Lease. Two members with one name have the same stable id.
    interval: float = 10
    starts_at: float = 0
    ends_at: float = math.inf
    ending: str = "crash"  # Or "noted" (a crash and its note), "drain", "leave", "exit".
    skew: float = 0
    no_reads: tuple[Span, ...] = ()
    no_writes: tuple[Span, ...] = ()
    pauses: tuple[Span, ...] = ()
    latency: float = 0.01  # The maximum, each way, in intervals.
    event_delay: float = 0.1  # The maximum. Events keep their order.
    event_loss: float = 0
    reply_loss: float = 0


@dataclass(frozen=True)
class KeyPlan:
    members: tuple[MemberPlan, ...]
    outages: tuple[Span, ...] = ()
    deletions: tuple[tuple[float, str], ...] = ()
    seed: int = 0


@functools.cache
def keys_of(seed, rivals):
    return frozenset(filter(Share(seed, rivals).includes, KEYS))


class KeyWorld(Timeline):
    def __init__(self, plan, rule_type=OwnershipRule):
        super().__init__()
        self.plan, self.rule_type = plan, rule_type
        self.version, self.leases = 1, {}
        self.random = random.Random(plan.seed)
        self.losses = []  # Each time that a member lost keys: when, who, and which.
        self.members = [Member(self, f"p{n}", each) for n, each in enumerate(plan.members)]
        for moment, name in plan.deletions:
            self.schedule(moment, functools.partial(self.delete, name))

    def owned(self):
        return frozenset().union(*(member.keys() for member in self.members))

    def store(self, written):
        self.version += 1
        self.leases[written.name] = written = replace(written, resource_version=self.version)
        self._announce(written)
        return written

    def delete(self, name):
        if self.leases.pop(name, None):
            self.version += 1
            self._announce(Deleted(NAMESPACE, name, self.version))

    def _announce(self, event):
        for member in self.members:
            member.send_event(event)


class Member:
    """Its heartbeat, its Reflector and its Publisher."""

    def __init__(self, world, holder, plan):
        self.world, self.holder, self.plan = world, holder, plan
        self.renewals = WriteProof(plan.interval)
        self.rule = world.rule_type("g", plan.name, holder, plan.interval)
        self.rule.wanted = True
        scope = make_scope(group="g", renew_interval=plan.interval)
        self.views = GroupViews(scope, self.renewals, holder, self.rule)
        self.decision = Decision()
        self.profile = self._sent_profile = Profile()
        self._alive, self._in_group, self._has_held = True, True, False
        self._writing, self._beat_at, self._failures = False, plan.starts_at, 0
        self._watching, self._last_event_at, self._wake_at = False, 0, -math.inf
        self.act(plan.starts_at, self._beat)
        self.act(plan.starts_at, self._list)
        world.schedule(plan.ends_at, self._end)

    @property
    def share(self):
        return self.decision.share

    def keys(self):
        """What `owns()` would say. A member that is paused cannot find out that it is wrong."""
        return keys_of(*self.share[:2]) if self.world.now <= self.share.until else frozenset()

    def act(self, moment, action):
        while within(self.plan.pauses, moment):
            moment = max(end for start, end in self.plan.pauses if start <= moment < end)

        def act_and_publish():
            if self._alive:
                action()
                self._publish()

        self.world.schedule(moment, act_and_publish)

    def _publish(self):
        world, now, before = self.world, self.world.now, keys_of(*self.share[:2])
        if self._in_group:
            view, draining = self.views.named[0], self.profile.draining
            self.decision = self.rule.decide(self.decision, view, now, draining=draining)
        # A member gains keys only here, so this check misses no moment.
        keys = self.keys()
        for other in world.members if keys else ():
            assert other is self or not keys & other.keys(), f"a key has two owners at {now}"
        if lost := before - keys:
            world.losses.append((now, self.plan.name, lost))

        if self.decision.takes_keys != self.profile.takes_keys:
            self.profile = self.profile._replace(takes_keys=self.decision.takes_keys)
        if self.profile != self._sent_profile and self._has_held and not self._failures:
            self._write()
        if (change_at := self.rule.next_change_at(now)) < self._wake_at or now > self._wake_at:
            self._wake_at = change_at
            self.act(change_at + 1e-6, lambda: None)

    def _end(self):
        ending = self.plan.ending
        self.decision = Decision(takes_keys=ending == "drain" and self.decision.takes_keys)
        self._alive = ending not in ("crash", "noted")
        self._in_group = ending == "drain"
        if ending in ("drain", "exit"):
            self.profile = self.profile._replace(draining=True)
        stored = self.world.leases.get(self.plan.name)
        if ending == "noted" and stored and stored.holder == self.holder:
            self.world.store(replace(stored, down=DownNote("Error", "", ended=True)))
        self.act(self.world.now, lambda: None)

    # Requests

    def _instant(self):
        now = self.world.now
        return Instant(
            now, EPOCH + now, others=(EPOCH + now + self.plan.skew,) * bool(self.plan.skew)
        )

    def _request(self, blocked, serve, answer):
        """`answer` gets what `serve` returned, or None after a failure."""
        world, longest = self.world, self.plan.latency * self.plan.interval

        def arrive():
            reply = None if within(blocked + world.plan.outages, world.now) else serve()
            if world.random.random() < self.plan.reply_loss:
                reply = None
            self.act(world.now + longest * world.random.random(), lambda: answer(reply))

        world.schedule(world.now + longest * world.random.random(), arrive)

    def _beat(self):
        if self.world.now >= self._beat_at:
            self._write()

    def _write(self):
        if self._writing:
            return
        world, plan, profile, sent_at = self.world, self.plan, self.profile, self.world.now
        replaced, self._writing = world.leases.get(plan.name), True
        taken = self._has_held and replaced and replaced.holder != self.holder

        def serve():
            displaced = taken and EPOCH + world.now - replaced.stamp <= 4 * plan.interval
            if displaced or world.leases.get(plan.name) is not replaced:
                return None
            stamp = (EPOCH + world.now) // 1
            written = lease(
                plan.name,
                renewed=sent_at,
                skew=plan.skew,
                holder=self.holder,
                uid=replaced.uid if replaced else f"uid-{world.version}",
                created=replaced.created if replaced else stamp,
                stamp=stamp,
                interval=plan.interval,
                profile=profile,
            )
            return world.store(written)

        self._request(plan.no_writes, serve, lambda reply: self._wrote(reply, replaced, sent_at))

    def _wrote(self, written, replaced, sent_at):
        world, plan, now, chance = self.world, self.plan, self.world.now, self.world.random.random()
        self._writing = False
        if written is None:
            self._failures += 1
            self.renewals.failed("refused")
            self._beat_at = now + retry_delay(self._failures, plan.interval, None, chance)
        else:
            self._failures, self._has_held, self._sent_profile = 0, True, written.profile
            self.renewals.succeeded(sent_at, now)
            self.views.own_write(Write(written, replaced, sent_at), self._instant())
            self._beat_at = next_beat(plan.starts_at, sent_at + 1e-6, plan.interval, chance)
        if (
            plan.ending == "exit"
            and not self._in_group
            and (not written or written.profile.draining)
        ):
            self._alive = False
            if (stored := world.leases.get(plan.name)) and stored.holder == self.holder:
                world.delete(plan.name)
        self.act(max(now, self._beat_at), self._beat)

    def _list(self):
        world = self.world
        self.views.begin_list(world.now)
        self._request(
            self.plan.no_reads, lambda: ([*world.leases.values()], world.version), self._listed
        )

    def _listed(self, reply):
        now, views = self.world.now, self.views
        if reply is None:
            views.progress.list_failed(now)
        else:
            views.add_listed(reply[0], self._instant())
            views.end_list(reply[1], self._instant())
            self._watching = True
        self.act(max(now + self.plan.interval / 4, views.next_list_at()), self._list)

    def send_event(self, event):
        world, plan = self.world, self.plan
        if not (self._alive and self._watching) or world.random.random() < plan.event_loss:
            return
        if not within(plan.no_reads + world.plan.outages, world.now):
            delay = world.random.random() * plan.event_delay
            self._last_event_at = max(self._last_event_at, world.now + delay)
            self.act(self._last_event_at, lambda: self.views.apply(event, self._instant()))
