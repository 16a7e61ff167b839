"""Members that run the shipped loops, and a script of what happens to them.

After each step of a member, the world checks three promises:

- No key has two owners. An owner has an open claim that is not lost, or `owns()` would be true.
  A sidecar is also the owner until each of its answers runs out, whatever has become of it.
- The token of a key rises with each change of its owner.
- After a true `owns()`, the key stays for `grace`, unless the member leaves or its term ends.

Notes are always true, and nobody edits a member's annotations: the protocol has to trust both.

A script is a list of `SECONDS MOVE ARGUMENT... NAME=VALUE...`, with semicolons between them. Each
move is a method of `KeyWorld`. The run goes on for `rest` seconds after the last move or fault.
"""

import asyncio
import contextlib
import json
import math
from collections import Counter
from typing import NamedTuple

from lease_identity.lease.down_note import DownNote, with_annotation, with_note
from lease_identity.lease.lease import read_lease
from lease_identity.lease.naming import ROSTER_ANNOTATION
from lease_identity.lease.roster import UnreadableRoster, read_roster, roster_name
from tests.simulation.faulty_link import Fault, WatchedServer, outside
from tests.simulation.key_members import GROUP, KEYS, Elder, Member, Reader, Sidecar
from tests.simulation.virtual_api import VirtualLoop, draw, now

ROSTER = roster_name(GROUP)

_BY_HAND = {
    "manager": "kubectl-edit",
    "fieldsV1": {"f:metadata": {"f:annotations": {f"f:{ROSTER_ANNOTATION}": {}}}},
}


class BrokenPromise(AssertionError):
    pass


class Gap(NamedTuple):
    """A time in which a key had no owner."""

    key: str
    start: float
    end: float
    before: str | None  # The names of its owners.
    after: str | None  # None if the run ended first.


def _value(word):
    try:
        return float(word)
    except ValueError:
        return word


def _roster_in(stored):
    with contextlib.suppress(UnreadableRoster):
        return read_roster(stored) if stored else None


class KeyWorld:
    def __init__(self, script, seed=0, rest=0):
        self.script, self.seed, self.rest = script, seed, rest
        self.members, self.outages, self.gaps, self.counts = {}, [], [], Counter()
        self.limit = None  # The accepted limit that has ended the run.
        self.calm_at = 0  # When the last move or fault was over.
        self._problem, self._is_over, self._rosters = None, False, []
        self._noted = set()  # The members with a note that says `ended`.
        self._last_owners = dict.fromkeys(KEYS)
        self._owned_until = dict.fromkeys(KEYS, 0)
        self._tokens = dict.fromkeys(KEYS, (None, 0))

    def run(self):
        with asyncio.Runner(loop_factory=lambda: VirtualLoop(self.seed), debug=False) as runner:
            runner.run(self._run())
        if isinstance(self._problem, BaseException):
            raise self._problem
        if self._problem:
            raise BrokenPromise(
                f"{self._problem}\nKeyWorld({self.script!r}, {self.seed}, {self.rest})"
            )
        return self

    def longest_gap(self, since):
        return max((v.end - max(since, v.start) for v in self.gaps if v.end > since), default=0)

    async def _run(self):
        self.server, self._ended = WatchedServer(), asyncio.Event()
        self.server.on_change = self._stored
        asyncio.get_running_loop().set_exception_handler(self._on_error)
        player = self.spawn(self._play())
        await self._ended.wait()
        player.cancel()
        for member in self.members.values():
            member.freezes.clear()
            member.heartbeat.close = lambda: asyncio.sleep(0)
            member.thaw()

    async def _play(self):
        moves = [line.split() for line in self.script.split(";") if line.strip()]
        for moment, move, *words in sorted(moves, key=lambda words: float(words[0])):
            await asyncio.sleep(float(moment) - now())
            options = dict(word.split("=") for word in words if "=" in word)
            arguments = [_value(word) for word in words if "=" not in word]
            getattr(self, move)(*arguments, **{k: _value(v) for k, v in options.items()})
            self.calm_at = max(self.calm_at, now())
        while now() < self.calm_at + self.rest:  # A freeze may begin late.
            await asyncio.sleep(self.calm_at + self.rest - now())
        self.end()

    def spawn(self, work, process=None):
        task = asyncio.create_task(work, context=process.context.copy() if process else None)
        task.add_done_callback(lambda _: task.cancelled() or self._fail(task.exception()))
        return task

    def count(self, what):
        self.counts[what] += not self._is_over

    def _on_error(self, loop, context):
        self._fail(context.get("exception") or context["message"])

    def _fail(self, problem):
        if problem and not self._is_over:
            self._problem = f"at {now():.3f}, {problem}" if isinstance(problem, str) else problem
            self.end()

    # The checks

    def update(self, member):
        if self._is_over:
            return
        before, moment = member.owned, now()
        keys = {key: each for key, each in member.keys().items() if moment <= each[0]}
        member.owned = {key: until for key, (until, _) in keys.items()}
        for key in before.keys() - keys.keys():
            if self._last_owners[key] == member.name:
                self._owned_until[key] = min(self._owned_until[key], moment)
        for key, (until, token) in keys.items():
            if before.get(key, -math.inf) < moment:
                self._check_new_owner(member, key)
            self._last_owners[key], self._owned_until[key] = member.name, until
            if not member.is_elder:
                self._check_token(member, key, token)

    def _check_new_owner(self, member, key):
        self.count("moves")
        start = min(self._owned_until[key], now())
        self.gaps.append(Gap(key, start, now(), self._last_owners[key], member.name))
        for other in self.members.values():
            if other is member or (member.is_elder and other.is_elder):
                continue
            if now() <= other.owned.get(key, -math.inf):
                self._clash(member, other, f"{key} has two owners: {other.name} and {member.name}")
            elif other.has_promised(key):
                self._clash(member, other, f"{member.name} takes {key} in {other.name}'s grace")

    def _check_token(self, member, key, token):
        last, highest = self._tokens[key]
        if last is not member and token <= highest:
            self._fail(f"the token of {key} does not rise: {highest}, and {token} at {member.name}")
        self._tokens[key] = member, max(token, highest)

    def check_answer(self, member, key):
        """The other checks do not call `owns()`, because a true answer holds the key."""
        if now() > member.owned.get(key, -math.inf):
            self._fail(f"owns({key}) is true at {member.name}, and its share does not say so")

    # The accepted limits. A run ends when it meets one.

    def _clash(self, member, other, problem):
        elder, new = (member, other) if member.is_elder else (other, member)
        if not elder.is_elder or self._is_over:
            return self._fail(problem)
        if isinstance(new, Sidecar) and new.name in self._noted:
            # Release 0.2 believes the note, because it knows nothing of answers that last.
            return self._meet("an elder took the keys of a sidecar that has ended")
        is_mixed = len({each.interval for each in self.members.values()}) > 1
        if _has_vanished(elder) and not _was_seen_in_time(elder, new):
            # A member of 0.2 leaves no trace but its Lease.
            return self._meet("the Lease of an elder was gone before the other member saw it")
        if is_mixed and _has_vanished(new):
            # Release 0.2 cannot know how long to wait for a Lease that it has never seen.
            return self._meet("an elder met mixed intervals and a Lease that was gone")
        return self._fail(problem)

    def _stored(self, before, after):
        if (before or after)["metadata"]["name"] == ROSTER:
            self._rosters += [(now(), after)] if _roster_in(after) else []
            old, new = _roster_in(before), _roster_in(after)
            if old and new and new.sealed and not old.sealed:
                self._check_seal(old)
        elif before and (not after or read_lease(after).holder != read_lease(before).holder):
            for member in self.members.values():
                if member.holder == before["spec"]["holderIdentity"]:
                    member.vanished[read_lease(before).resource_version] = now()

    def _check_seal(self, unsealed):
        for member in self.members.values():
            is_unknown = member.interval > unsealed.longest_interval and _has_vanished(member)
            if is_unknown and not member.is_elder and member.keys():
                # Nothing that is stored says any more how long to wait for this member.
                self._meet("the roster and the Lease of a slower member were both gone")

    def _meet(self, limit):
        if not self._is_over:
            self.limit = limit
            self.end()

    # The moves of members

    def join(self, name, **options):
        self.members[name] = Member(self, name, **options)

    def elder(self, name, **options):
        self.members[name] = Elder(self, name, **options)

    def sidecar(self, name, **options):
        self.members[name] = Sidecar(self, name, **options)

    def sicken(self, name, seconds):
        """The probe of a sidecar fails."""
        probe = self.members[name].probe
        probe.fails_until = max(probe.fails_until, now() + seconds)
        self.calm_at = max(self.calm_at, probe.fails_until)

    def hurry(self, name):
        """A sidecar exits, and does not wait for its answers to run out."""
        (member := self.members[name]).tell(lambda: member.hurry.set_result(None))
        self.exit(name)

    def read(self):
        self.reader = Reader(self)

    def drain(self, name):
        (member := self.members[name]).tell(member.heartbeat.announcement.drain)

    def leave(self, name):
        """It leaves its oldest `Group` block, and keeps its Lease."""
        (member := self.members[name]).tell(member.leave)

    def open(self, name):
        """One more `Group` block."""
        (member := self.members[name]).tell(member.open)

    def exit(self, name):
        (member := self.members[name]).tell(member.exit)

    def crash(self, name):
        member = self.members[name]
        member.is_dead = member.is_frozen = True
        self.update(member)

    def note(self, name):
        """As `run --pods` does, when it sees that the container has ended."""
        member = self.members[name]
        stored = self.server.leases.get(member.lease_name)
        if member.is_dead and stored and member.heartbeat.own.is_holder_of(stored):
            self.server.store(with_note(stored, DownNote("Error", "", ended=True)))
            self._noted.add(name)

    def freeze(self, name, seconds, steps=0):
        """With `steps`, it begins in the middle of the member's next work."""
        self.members[name].freezes.append([steps, seconds])
        self.count_down_to_freeze(self.members[name])

    def count_down_to_freeze(self, member):
        steps, seconds = member.freezes[0]
        member.freezes[0][0] -= 1
        if steps <= 0 and not member.is_frozen:
            member.freezes.pop(0)
            member.is_frozen = True
            self.calm_at = max(self.calm_at, now() + seconds)
            outside(now() + seconds, lambda: member.is_dead or member.thaw())

    def set_clock(self, name, skew):
        self.members[name].skew = skew

    # The moves of the network

    def fault(self, name, kind, target, seconds, share=1):
        """For the name `all`, it is an outage. `Fault` has the kinds and the targets."""
        faults = self.outages if name == "all" else self.members[name].link.faults
        faults.append(Fault(kind, target, now() + seconds, share))
        if seconds != math.inf:
            self.calm_at = max(self.calm_at, now() + seconds)

    # The moves of a person with kubectl

    def delete(self, name):
        names = {"all": [*self.server.leases], "roster": [ROSTER]}.get(name)
        for each in [self.members[name].lease_name] if names is None else names:
            self.server.delete(each)

    def remove(self, name):
        """From the text of the roster."""
        if _roster_in(stored := self.server.leases.get(ROSTER)):
            document = json.loads(stored["metadata"]["annotations"][ROSTER_ANNOTATION])
            document["members"].pop(self.members[name].lease_name, None)
            self._edit(json.dumps(document))

    def put_back(self, age):
        """The text that the roster had this long ago."""
        if old := self._roster_of(age):
            self._edit(old["metadata"]["annotations"][ROSTER_ANNOTATION])

    def restore(self, age):
        """From a backup, as a new object."""
        if old := self._roster_of(age):
            self.server.delete(ROSTER)
            self.server.store(old, renews=True)

    def forget_writers(self):
        """A client may clear the roster's `managedFields`."""
        self.server.store(self.server.leases[ROSTER], renews=True)

    def garble(self):
        self._edit("{")

    def touch(self):
        """It gives the roster a new epoch, and leaves its text alone."""
        if stored := self.server.leases.get(ROSTER):
            self.server.store(with_annotation(stored, "example.com/note", str(draw().random())))

    def _roster_of(self, age):
        return next((v for at, v in reversed(self._rosters) if at <= now() - age), None)

    def _edit(self, text):
        stored = self.server.leases.get(ROSTER)
        if stored and text != stored["metadata"]["annotations"][ROSTER_ANNOTATION]:
            # The server takes the list of writers from the version that it has.
            metadata = stored["metadata"] | {"managedFields": [_BY_HAND]}
            self.server.leases[ROSTER] = stored | {"metadata": metadata}
            self.server.store(with_annotation(stored, ROSTER_ANNOTATION, text))

    def end(self):
        if self._is_over:
            return
        self._is_over, self.ended_at = True, now()
        groups = [v for each in self.members.values() if not each.is_dead for v in each.groups]
        self.claimed = {hold.key for group in groups for hold in group.holds}
        running = [each for each in self.members.values() if each.is_running]
        keepers = {each.name: each.keeper for each in running if each.keeper}
        self.unowned_seconds = {name: each.unowned_seconds for name, each in keepers.items()}
        self.waiting = {name: v.why_no_share for name, v in keepers.items() if v.why_no_share}
        self.served = {key for each in running for key in each.serves}
        if any(each.is_elder for each in running) and any(each.serves != KEYS for each in running):
            self.served = set()  # An accepted limit: elders think that all members serve all keys.
        for key, until in self._owned_until.items():
            if until < now():
                self.gaps.append(Gap(key, until, now(), self._last_owners[key], None))
        self._ended.set()


def _has_vanished(member):
    """So lately that the member may not know."""
    return any(now() <= at + 2 * member.interval for at in member.vanished.values())


def _was_seen_in_time(elder, member):
    """In its present run of renewals, and before its Lease vanished."""
    first = elder.first_version
    last = min((each for each in elder.vanished if each >= first), default=math.inf)
    seen = set(member.versions_seen)
    if replaced := member.heartbeat.predecessor:
        seen.add((replaced.holder, replaced.resource_version))
    return any(holder == elder.holder and first <= version <= last for holder, version in seen)
