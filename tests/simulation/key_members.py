"""The processes of `KeyWorld`: the shipped loops, and a program that uses keys."""

import asyncio
import contextlib
import functools
import math
import random

from lease_identity.hold.announcement import KeyStatus
from lease_identity.hold.heartbeat import Heartbeat
from lease_identity.hold.probe import Probe
from lease_identity.hold.rules import HolderState
from lease_identity.hold.settings import HolderSettings
from lease_identity.ownership.claim import Claim, KeyLost, hold_of
from lease_identity.ownership.keeper import Keeper
from lease_identity.ownership.lender import Lender
from lease_identity.ownership.rules.share import NO_SHARE, Ranking, Share, seed_of
from lease_identity.ownership.taker import KeyTaker
from lease_identity.runtime import timing
from lease_identity.runtime.manager import Manager, Runnable
from lease_identity.runtime.threads import latch
from lease_identity.view.reflector import Reflector
from lease_identity.view.settings import make_scope, scope_of_group
from tests.simulation.elder_rule import ElderRule
from tests.simulation.faulty_link import Link
from tests.simulation.virtual_api import Process, now

NAMESPACE, GROUP = "ns", "g"
KEYS = tuple(f"key-{number}" for number in range(24))


def _keys_of(ranking, obstacles):
    return tuple(filter(Share(ranking=ranking, obstacles=obstacles).includes, KEYS))


class _Group:
    """One `Group` block."""

    def __init__(self):
        self.stop, self.holdings, self.share = asyncio.Event(), None, NO_SHARE
        self.holds = []
        self.answers = {}  # For each key: the term of the last true `owns()`, and its time.


class _Member(Process):
    """An `Identity`, and the `Group`s inside it."""

    is_elder = False
    serves, keeper = KEYS, None

    def __init__(self, world, name, interval=10, id=None, skew=0, **settings):
        super().__init__(f"{world.seed} {name}")
        self.world, self.name, self.interval, self.skew = world, name, interval, skew
        self.link = Link(world.server, random.Random(self.random.random()), world.outages)
        settings |= {"stable_id": id} if id else {}
        settings = HolderSettings(
            namespace=NAMESPACE, group=GROUP, hostname=name, renew_interval=interval, **settings
        )
        self.heartbeat = self.context.run(Heartbeat, self.link, settings)
        self.lease_name, self.holder = self.heartbeat.own.name, self.heartbeat.own.holder
        self.scope = scope_of_group(settings)
        self.groups, self.is_dead = [], False
        self.owned = {}  # Until when each key is ours, if nothing else happens.
        self.lent = {}  # Until when a server relies on each key, and its token.
        self.vanished = {}  # When someone deleted our Lease or took it over, by its last version.
        self.freezes = []  # Each is the number of steps before it begins, and its length.
        self._state, self._exit, self._blocks = None, asyncio.Event(), []
        self._keys_of = functools.cache(_keys_of)
        world.spawn(self._run(), self)

    def tell(self, action):
        """As a signal does: a frozen process gets it later."""
        asyncio.get_running_loop().call_soon(action, context=self.context.copy())

    def open(self):
        if self._blocks and not self._exit.is_set():
            self._open()

    def leave(self):
        for group in [each for each in self.groups if not each.stop.is_set()][:1]:
            group.stop.set()

    def exit(self):
        self._exit.set()
        for group in self.groups:
            group.stop.set()

    @property
    def is_running(self):
        is_gone = self.is_dead or self.heartbeat.renewals.state is HolderState.DISPLACED
        return not is_gone and not all(map(self.is_leaving, self.groups))

    def is_leaving(self, group):
        return group.stop.is_set() or self.heartbeat.announcement.draining

    def after_step(self):
        state = [*self.lent.values()]
        for group in self.groups:
            if holdings := group.holdings:
                group.share = holdings.share
                state.append(holdings.lost_claims)
            state += group.share, self.is_leaving(group), *group.holds
        if state != self._state:
            self._state = state
            self.world.update(self)
        if self.freezes:
            self.world.count_down_to_freeze(self)

    def keys(self):
        """For each key: until when it is ours, and the token that a claim has or would get."""
        keys, groups = {}, [] if self.is_dead else self.groups
        for group in groups:
            if not self.is_leaving(group) and now() <= (share := group.share).until:
                free = self._keys_of(share.ranking, share.obstacles)
                keys |= dict.fromkeys(free, (share.until, share.epoch))
        for group in groups:
            for hold in group.holds:
                # Not `is_lost`: it remembers its answer, and so the check would help the member.
                if not hold.lost and now() <= (until := min(group.share.until, hold.deadline)):
                    keys[hold.key] = max(until, keys.get(hold.key, [0])[0]), hold.token
        for key, (until, token) in self.lent.items():  # Also if we are dead.
            if now() <= until:
                keys[key] = max(until, keys.get(key, [0])[0]), token
        return keys

    def has_promised(self, key):
        """Whether a join must still leave the key here, because of a true `owns()`."""
        for group in [] if self.is_dead else self.groups:
            term, at = group.answers.get(key, (None, 0))
            is_valid = term == group.share.term and group.share.ranking.takes
            is_valid &= not self.is_leaving(group)
            if is_valid and now() < min(group.share.until, at + group.holdings.grace):
                return True
        return False

    async def _run(self):
        async with Manager([self.heartbeat]) as identity:
            await identity.guard(self.heartbeat.wait_for_the_lease(), self._exit.wait())
            if not self._exit.is_set():
                self._open()
                await identity.guard(self._exit.wait())
                await identity.guard(asyncio.wait(self._blocks))
        self.is_dead = True

    def _open(self):
        self.groups.append(group := _Group())
        self._blocks.append(block := self.world.spawn(self._run_group(group), self))
        block.add_done_callback(lambda _: self.groups.remove(group))


class Member(_Member):
    """`program` is one of:

    claims  claims every key, and needs `work` seconds to finish when it is wanted
    owns    asks `owns()` for every key, often
    mixed   claims some keys for various times, and asks `owns()` now and then
    idle    uses no key, so that each moves as early as it can

    With `only`, it serves that one key, as `exec` does.
    """

    def __init__(
        self, world, name, program="idle", work=0, grace=None, patience=None, only="", **rest
    ):
        super().__init__(world, name, **rest)
        self.serves, self._only = (only,) if only else KEYS, only
        self.program, self._work, self._options = program, work, (grace, patience)
        self.versions_seen = set()

    async def _run_group(self, group):
        self.keeper = self.keeper or Keeper(self.link, self.heartbeat, only_key=self._only)
        taker = _Taker(self.keeper, group.stop.is_set, *self._options)
        taker.versions_seen, group.holdings = self.versions_seen, taker.holdings
        taker.holdings.take_keys()
        reflector = Reflector(self.link, self.scope, heartbeat=self.heartbeat, follower=taker)
        taker.follow(reflector)
        async with Manager([reflector, taker]) as manager:
            tasks = [self.world.spawn(each, self) for each in self._programs(group)]
            await manager.guard(group.stop.wait())
            await manager.guard(manager.finish(hurry=latch()))
            for task in tasks:
                task.cancel()

    def _programs(self, group):
        """Each has its own chance, because the order in which they wake up is not fixed."""
        chance = random.Random(self.random.random())
        some = chance.sample(self.serves, min(6, len(self.serves)))
        for key in {"claims": self.serves, "mixed": some}.get(self.program, ()):
            yield self._keep_claiming(group, key, random.Random(chance.random()))
        if self.program in ("owns", "mixed"):
            yield self._keep_asking(group, chance)

    async def _keep_claiming(self, group, key, chance):
        try:
            await self._claim_again_and_again(group, key, chance)
        except RuntimeError:  # It would wait forever.
            if not (self.is_leaving(group) or group.holdings.is_closed):
                raise

    async def _claim_again_and_again(self, group, key, chance):
        while True:
            longest, work = None, self._work
            if self.program == "mixed":
                longest = chance.choice([None, None, chance.uniform(0, 3 * self.interval)])
                work = chance.choice([0, 0.02, 0.3, 3]) * chance.random() * self.interval
            with contextlib.suppress(KeyLost):
                async with Claim(group.holdings, key) as claim:
                    group.holds.append(hold := hold_of(claim))
                    try:
                        await claim.until_wanted(longest)
                        await asyncio.sleep(work)
                    finally:
                        group.holds.remove(hold)
                        self.world.count("lost claims" if claim.lost else "claims")

    async def _keep_asking(self, group, chance):
        is_busy = self.program == "owns"
        while True:
            for key in KEYS if is_busy else chance.sample(KEYS, 8):
                if group.holdings.owns(key):
                    group.answers[key] = group.holdings.share.term, now()
                    self.world.check_answer(self, key)
            await asyncio.sleep(chance.uniform(0, (0.1 if is_busy else 1) * self.interval))


class _NotesVersions:
    """It notes which renewals of the others its view has shown."""

    def changed(self, names, store, now):
        self._note(store)
        super().changed(names, store, now)

    def listed(self, store, now):
        self._note(store)
        super().listed(store, now)

    def _note(self, store):
        leases = (each.lease for each in store.leases.values())
        self.versions_seen.update((lease.holder, lease.resource_version) for lease in leases)


class _Taker(_NotesVersions, KeyTaker):
    pass


class _Lender(_NotesVersions, Lender):
    pass


class _Probe(Probe):
    """It opens no connection."""

    fails_until = 0

    async def _find_problem(self):
        return "it is sick" if now() < self.fails_until else None

    async def finds_port_closed(self):
        return now() < self.fails_until


class Sidecar(_Member):
    """`hold --take-keys`, and a server that relies on each answer until its time is over.

    `program` is one of:

    claims  asks for every key, for as long as it can get, and never gives one back
    mixed   asks for some keys for various times, and stops in various ways when they are wanted
    """

    def __init__(self, world, name, program="claims", failures=None, **rest):
        failures = {"probe_failures": int(failures)} if failures else {}
        super().__init__(world, name, probe="tcp://127.0.0.1:1", **failures, **rest)
        self.probe = self.heartbeat.probe = _Probe(self.heartbeat.settings.probe_target)
        self.program, self.versions_seen, self.hurry = program, set(), latch()

    def leave(self):
        """A sidecar has no blocks to leave or to open."""

    def is_leaving(self, group):
        return group.holdings.is_leaving()

    async def _run(self):
        lender, group = _Lender(self.link, self.heartbeat), _Group()
        self.keeper, group.holdings = lender.keeper, lender.holdings
        lender.versions_seen = self.versions_seen
        reflector = Reflector(self.link, self.scope, heartbeat=self.heartbeat, follower=lender)
        lender.follow(reflector)
        self.groups.append(group)
        keys = KEYS if self.program == "claims" else self.random.sample(KEYS, 6)
        chances = {key: random.Random(self.random.random()) for key in keys}
        tasks = [self.world.spawn(self._borrow(lender, *each), self) for each in chances.items()]
        async with Manager([self.heartbeat, reflector, lender]) as manager:
            await manager.guard(self._exit.wait())
            await manager.guard(manager.finish(self.hurry))
        for task in tasks:
            task.cancel()
        self.groups.remove(group)
        self.is_dead = True

    async def _borrow(self, lender, key, chance):
        is_mixed = self.program == "mixed"
        while True:
            seconds = chance.choice([0.5, 1, 100]) * self.interval if is_mixed else 3600
            if (promise := lender.claim(key, seconds)) is None:
                await asyncio.sleep(chance.uniform(0.2, 0.6) * self.interval)
                continue
            self.world.count("promises")
            until = max(now() + promise.seconds, self.lent.get(key, [0])[0])
            self.lent[key] = until, promise.token
            await asyncio.sleep(chance.uniform(0.2, 0.6) * min(seconds, self.interval))
            ending = chance.choice(["release", "lapse", "go on"]) if is_mixed else "lapse"
            if promise.wanted and ending == "release":
                del self.lent[key]
                lender.release(key)
            elif promise.wanted and ending == "lapse":
                await asyncio.sleep(until - now() + 0.01)


class Elder(_Member):
    """A member of release 0.2. It has no claims, no tokens and no grace."""

    is_elder = True
    first_version = math.inf  # Of its Lease, in the present run of renewals.

    def open(self):
        if not self.groups:
            super().open()

    async def _run_group(self, group):
        rule, heartbeat = ElderRule(self.lease_name, self.holder, self.interval), self.heartbeat
        reflector = Reflector(self.link, self.scope, heartbeat=heartbeat, follower=rule)

        def wrote(write):
            start = rule.renewals.start
            rule.wrote(write, now())
            if rule.renewals.start != start:
                self.first_version = write.lease.resource_version

        heartbeat.listeners.append(wrote)
        async with Manager([reflector, _ElderPublisher(self, group, rule, reflector)]) as manager:
            await manager.guard(group.stop.wait())
        heartbeat.listeners.remove(wrote)
        heartbeat.announcement.report_keys(KeyStatus())


class _ElderPublisher(Runnable):
    name = "group"

    def __init__(self, elder, group, rule, reflector):
        super().__init__(elder.interval)
        self._elder, self._group, self._rule, self._reflector = elder, group, rule, reflector

    async def run(self):
        elder, rule = self._elder, self._rule
        while True:
            rivals, until = rule.decide(self._reflector.main_view, now())
            ranking = Ranking(seed_of(elder.lease_name), True, frozenset(map(seed_of, rivals)))
            self._group.share = Share(until=until, ranking=ranking)
            elder.heartbeat.announcement.report_keys(KeyStatus(rule.takes_keys))
            poll_at = now() + timing.POLL * self.interval
            await self._reflector.changed.wait(min(poll_at, rule.next_change_at(now())))


class Reader(Process):
    """A `Group` without an `Identity`."""

    def __init__(self, world):
        super().__init__(f"{world.seed} reader")
        self.link = Link(world.server, self.random, world.outages)
        scope = make_scope(namespace=NAMESPACE, group=GROUP)
        world.spawn(Reflector(self.link, scope).run(), self)
