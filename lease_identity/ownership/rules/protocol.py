"""How keys move, as one state machine. It is told what happened, and says what to do next.

The *roster* names the members that may own keys. Each change is a conditional write, and its
resourceVersion is the *epoch*. A member is in it for one *term*, and holds keys only in that term.
From the epoch `since` until it leaves, it has a *rank* for each key that it serves.

1. A term ends for good if 2 intervals pass without a renewal, or without a read of a sealed roster
   that has this term. It also ends if a renewal finds that the Lease was deleted or changed.
2. A term is taken out of the roster only when it has ended: its member says so, a note says that
   the process that does the work has ended, or a consistent read shows that the Lease was silent
   for 2.5 intervals.
3. A roster without a seal is emptied and sealed only after it has stayed the same for 2.5 of the
   longest interval, and after a LIST has shown the intervals. A missing one is first created
   without a seal. By 1, all terms are then over.
4. A member's *report* gives an epoch, and the keys that it holds although it does not rank highest
   for them at that epoch. After that, it takes no key by an earlier roster.
5. A member takes a key at epoch B only if it ranks highest there, and if for each other member X
   in the roster, with a report for an epoch E <= B: (a) the report does not name the key, and
   (b) X has no rank, or is outranked by a member that has had one in every roster from E to B.

Proof. Let Y take a key at epoch B, and let X take it at an epoch A < B. (At the same epoch only one
ranks highest.) We show that X does not hold it from then on. If X's term is not in roster B, it has
ended, by 2 or 3. Otherwise Y has a report of X for an epoch E. If A >= E, X was outranked at A, by
5b, so it did not take the key. If A < E, it took the key before the report, by 4. It was outranked
at E, by 5b, and did not name the key, by 5a. So it had let the key go. Hence a key has at most one
owner, and the epoch at which it was taken, the *token*, is higher for each new owner.

A member that *lends* its keys gives promises to another process. A promise ends no later than the
term would by 1 without further news, and the member holds the key until then, also if the term ends
sooner. So until then it reports no later term, and does not say that it has stopped.

Events of the watch only save time: they may be late or lost. The exception is `elders.py`. No wall
clock is used: every time here is on our monotonic clock.
"""

import enum
import math
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from lease_identity.hold.rules import Write
from lease_identity.lease.key_report import KeyReport, Place, key_digest, key_name, read_key_report
from lease_identity.lease.lease import Lease
from lease_identity.lease.roster import MOST_MEMBERS, Entry, Roster
from lease_identity.ownership.rules.elders import Elders, says_it_may_own
from lease_identity.ownership.rules.share import (
    NO_SHARE,
    Laggards,
    Obstacles,
    Ranking,
    Share,
    seed_of,
)
from lease_identity.runtime import timing
from lease_identity.view.rules.store import LeaseStore, Progress

_SILENCE = timing.ON_TIME + timing.HANDOVER
_ELDERS_WAIT = timing.CURRENT + timing.HANDOVER
_WRITES_IN_FLIGHT = 8  # The watch may be this many of our writes behind, or ahead.


class ReadRoster(NamedTuple):
    pass


class WriteRoster(NamedTuple):
    """Only if the stored one still has `roster.epoch`. With 0, only if there is none."""

    roster: Roster


class ReadLease(NamedTuple):
    name: str


Request = ReadRoster | WriteRoster | ReadLease


class Wait(enum.StrEnum):
    """Why a member has no share."""

    UNWANTED = "it takes no keys"
    NEW = "it is new, and waits so that a crash loop cannot take keys from healthy members"
    ENTERING = "it is entering the roster"
    UNRENEWED = "its Lease is not renewed on time"
    CHANGED = "its Lease was deleted or changed"
    UNINFORMED = "the Leases are not listed on time"
    UNREAD = "the roster is not read on time"
    REMOVED = "the others have taken it out of the roster"
    UNSEALED = "the roster is new, or was deleted or edited"
    ELDERS = "it waits until the members of release 0.2 know about it"
    PREDECESSOR = "it waits until the earlier process with its stable id has stopped"
    FULL = f"the roster is full: it has room for {MOST_MEMBERS} members"


_LATE = (Wait.UNRENEWED, Wait.UNREAD, Wait.UNINFORMED)


@dataclass
class _Term:
    number: int
    began_at: float = math.inf  # When the first renewal that showed it was answered.
    first_version: int = 0  # Of our Lease, after that renewal.
    uid: str = ""
    renewed_at: float = math.inf  # When the last renewal was sent.
    informed: bool = False  # We know each elder that came before this term.
    is_ready: bool = False  # It may enter, but its own write has failed.
    entry: Entry | None = None
    ended: Wait | None = None

    @property
    def is_running(self) -> bool:
        return self.began_at != math.inf and self.ended is None


class _Peer:
    """What we know about another term in the roster."""

    def __init__(self, entry: Entry, now: float) -> None:
        self.entry = entry
        self.report = KeyReport(entry.term, Place.IN, entry.entered)  # A term starts with no keys.
        self.newest_report = self.report  # It may be for an epoch that we have not read yet.
        self.version, self.heard_at = 0, -math.inf  # Of its Lease.
        self.renewal: Lease | None = None  # None if its Lease does not show this term.
        self.seen_at = now  # It has not renewed after this.
        self.read_at = -math.inf  # When the last consistent read was sent.
        self.in_doubt = True  # Only a consistent read can say what has become of its Lease.
        self.over_at = math.inf
        self.left_cleanly = False

    def after(self, intervals: float) -> float:
        return self.seen_at + intervals * self.entry.interval

    @property
    def is_late(self) -> bool:
        return self.read_at >= self.after(timing.ON_TIME)

    @property
    def next_read_at(self) -> float:
        if self.over_at != math.inf:
            return math.inf
        if self.in_doubt:
            return -math.inf
        return self.after(_SILENCE if self.is_late else timing.ON_TIME)

    def see(self, lease: Lease | None, seen_at: float, now: float) -> bool:
        """Return whether the Lease shows this term."""
        if lease is None or lease.holder != self.entry.holder:
            return False
        self.version, self.heard_at = lease.resource_version, now
        report = read_key_report(lease.profile.key_report)
        if report is None or report.term < self.entry.term:
            return False
        is_later = report.term > self.entry.term
        has_ended = _work_has_ended(lease, report)
        if has_ended or lease.profile.draining or (is_later and report.place is Place.OUT):
            self.over_at, self.left_cleanly = min(self.over_at, now), not lease.ended
        if is_later:  # We leave it time to replace its entry itself, because then no key moves.
            self.over_at = min(self.over_at, now + timing.HANDOVER * self.entry.interval)
            return False
        if self.renewal is None or not self.renewal.has_renewal_of(lease):
            self.renewal, self.seen_at, self.read_at = lease, seen_at, -math.inf
        self.in_doubt = False
        if report.epoch >= self.newest_report.epoch:
            self.newest_report = report
        return True

    def read(self, lease: Lease | None, sent_at: float, now: float) -> None:
        if lease is not None and lease.resource_version < self.version and self.heard_at >= sent_at:
            return  # The watch was faster.
        if not self.see(lease, now, now) and (self.renewal or self.read_at == -math.inf):
            # It may have renewed just before, unless its term was over by then.
            self.renewal, self.seen_at = None, self.seen_at if self.is_late else now
        self.read_at, self.in_doubt = sent_at, False
        if sent_at >= self.after(_SILENCE):
            self.over_at = min(self.over_at, now)


class Protocol:
    def __init__(self, group: str, name: str, holder: str, interval: float, only_key: str) -> None:
        self._group, self._name, self._holder, self._interval = group, name, holder, interval
        self._only_key = only_key
        self.only = key_name(only_key) if only_key else ""  # As in `Role`.
        self._wanted = False
        self._term = _Term(1)
        self._last_end: Wait | None = None
        self._reported = KeyReport(1, Place.WAITING)

        self._roster: Roster | None = None  # With epoch 0 if it is missing.
        self._roster_read_at = -math.inf  # When the last request that showed it was sent.
        self._roster_seen_at = -math.inf  # When we first saw this epoch.
        self._confirmed_at = -math.inf  # The same as `_roster_read_at`, if it had our term.
        self._rumoured_epoch: float = 0
        self._written_epoch = 0
        self._may_have_written = False
        self._first_epoch = math.inf  # The first that we read in this term.
        self._longest_interval = interval
        self._peers: dict[str, _Peer] = {}
        self._last_terms: dict[str, tuple[str, int]] = {}  # That were in a roster, by Lease.
        self._patient_until = -math.inf
        self._predecessor: Lease | None = None
        self._store: LeaseStore | None = None

        self._elders = Elders(holder, interval)
        self._informed_at = -math.inf  # We know of each elder that came before this.
        self._can_list = False
        self._writes: deque[tuple[int, float]] = deque(maxlen=_WRITES_IN_FLIGHT)
        self._watched: deque[int] = deque(maxlen=_WRITES_IN_FLIGHT)

    # Each step calls these three, in this order.

    def share(self, now: float, *, wanted: bool, busy: bool) -> Share:
        """`wanted`: the program takes keys. `busy`: it has claims, perhaps lost a moment ago."""
        if wanted and not self._wanted:  # Nobody who left before this has made room for us.
            self._first_epoch = math.inf
        self._wanted, term = wanted, self._term
        self._end_if_late(now)
        if not busy and term.is_running and self._is_leaving():
            self._end(Wait.UNWANTED)
        if not busy and term.ended:  # Only now, because a later term frees our keys.
            self._term, self._first_epoch = _Term(term.number + 1), math.inf
        if not (term.is_running and term.entry and self._roster):
            return NO_SHARE
        elders = self._elders.at(now)
        ranked = (seed_of(k, v.entry.only) for k, v in self._peers.items() if not v.entry.left)
        rivals = frozenset([*ranked, *(seed_of(each.lease.name) for each in elders)])
        return Share(
            term.number,
            self._until(),
            self._roster.epoch,
            Ranking(seed_of(self._name, self.only), not self._is_leaving(), rivals),
            self._obstacles(term.entry, self._roster),
            frozenset((seed_of(each.lease.name), each.may_own_at) for each in elders),
        )

    def report(self, held: frozenset[bytes] | None) -> KeyReport:
        """`held`: the keys that we hold against the last share. None if they are too many."""
        term, before, roster = self._term, self._reported, self._roster
        if term.entry is None or roster is None:
            place = Place.READY if term.is_ready else Place.WAITING
            place = place if self._wanted and self._can_list else Place.OUT
            self._reported = KeyReport(term.number, place, self._written_epoch)
            if place is Place.OUT:  # That write may land late, and then elders take our keys.
                self._end(Wait.UNINFORMED if self._wanted else Wait.UNWANTED)
        elif term.is_running and held is not None and (term.entry.left or self._wanted):
            place = Place.LEAVING if term.entry.left else Place.IN
            # Each report goes to every member, so we send none that nobody waits for.
            needed = max(self._written_epoch, *(each.since for each in roster.members.values()))
            if (before.place, before.held) != (place, held) or before.epoch < needed:
                self._reported = KeyReport(term.number, place, roster.epoch, held)
        return self._reported

    def request(self, now: float) -> Request | None:
        if not (self._wanted or self.is_in_roster):
            return None
        if self._roster is None or now >= self._next_roster_read_at():
            return ReadRoster()
        if (changed := self._changed(self._roster, now)) != self._roster:
            return WriteRoster(self._with_those_ready(changed, now))
        due = (name for name, peer in self._peers.items() if now >= peer.next_read_at)
        return next(map(ReadLease, due), None) if self._wanted else None

    # Reading

    @property
    def takes_keys(self) -> bool:
        """What our Lease should say. Elders leave keys to such a Lease, so we must serve them."""
        return self._can_list or self._term.entry is not None

    @property
    def may_hold_keys(self) -> bool:
        return self._term.entry is not None

    @property
    def is_in_roster(self) -> bool:
        """Whether the roster may have a term of ours."""
        return self._may_have_written or self._own_entry() is not None

    @property
    def awaits_keys(self) -> bool:
        """Whether keys may be on their way to us: we came last, or another member leaves."""
        ours, others = self._term.entry, [each.entry for each in self._peers.values()]
        return (
            ours is None
            or any(v.left for v in others)
            or all(v.since <= ours.since for v in others)
        )

    @property
    def wait_for_seal(self) -> float:
        return _SILENCE * self._longest_interval

    def why_no_share(self, now: float) -> Wait | None:
        term = self._term
        if not self._wanted or (term.entry and term.entry.left):
            return Wait.UNWANTED
        if term.is_running and term.entry:
            return None
        if term.ended or not (term.is_running and self._roster):
            ended = term.ended or self._last_end
            return Wait.ENTERING if ended in (None, Wait.UNWANTED) else ended
        return self._why_not_enter(self._roster, now) or Wait.ENTERING

    def knows_of_unowned_keys(self, now: float) -> bool | None:
        """None if we cannot tell."""
        roster = self._roster
        if roster is None or now > self._roster_read_at + timing.ON_TIME * self._interval:
            return None
        ranked = {name: each for name, each in self._peers.items() if not each.entry.left}
        lost = (name for name, v in ranked.items() if v.is_late or v.over_at != math.inf)
        had_keys = {self._has_keys(name, roster) for name in lost}
        if not roster.sealed or True in had_keys:
            return True
        elders = self._elders.at(now)
        if elders and any(each.only for each in roster.members.values()):
            return True  # They leave it keys that it does not serve.
        if (ours := self._own_entry()) and not ours.left:
            is_served = self._term.is_running and self._term.entry is not None
        elif elders:
            is_served = not self._wanted
        else:
            is_served = any(self._covers_us(each.entry) for each in ranked.values())
        if not is_served:
            return True
        return None if None in had_keys else False

    def _has_keys(self, name: str, roster: Roster) -> bool | None:
        """A peer with one key may only be waiting for it. To tell, we need the key's text."""
        peer = self._peers[name]
        if not peer.entry.only or peer.report.held:
            return True
        if peer.entry.only != self.only:
            return None
        reports = self._reported, *(each.report for each in self._peers.values())
        if any(key_digest(self._only_key) in each.held for each in reports):
            return False  # Another member keeps the key.
        seeds = {k: seed_of(k, v.only) for k, v in roster.members.items() if not v.left}
        return name == max(seeds, key=lambda each: seeds[each].rank(self._only_key))

    def next_step_at(self, now: float) -> float:
        """When a step may give another result by time alone."""
        term, moments = self._term, [self._next_roster_read_at(), self._patient_until]
        moments += [self._until(), self._seals_at(), self._elders_know_at(now)]
        moments += [term.began_at + timing.PROBATION * self._interval]
        moments += [each.silent_at for each in self._elders.at(now)]
        for peer in self._peers.values():
            moments += [peer.next_read_at, peer.over_at]
        return min((moment for moment in moments if moment > now), default=math.inf)

    def next_list_at(self, progress: Progress) -> float:
        """If the watch sends our renewals back, a member lists no more often than a reader."""
        if not self._wanted:
            return math.inf
        paced_at = progress.listed_as_of + timing.KEY_LIST_PAUSE * self._interval
        seal_at = self._roster_seen_at if self._must_list_to_seal() else math.inf
        due_at = max(min(self._quiet_at(), seal_at, self._elders.next_list_at()), paced_at)
        if self._term.is_running and not self._term.informed:
            return min(due_at, self._term.began_at + timing.ECHO * self._interval)
        return due_at

    # Our own term

    def _until(self) -> float:
        term = self._term
        until = term.renewed_at + timing.ON_TIME * self._interval
        if term.entry is None:
            return until
        confirmed = self._confirmed_at + timing.ON_TIME * self._interval
        return min(until, confirmed, self._informed_until())

    def _informed_until(self) -> float:
        return self._informed_at + timing.INFORMED * self._interval

    def _quiet_at(self) -> float:
        return self._informed_at + timing.API_QUIET * self._interval

    def _end_if_late(self, now: float) -> None:
        """Every update starts with this, so that none can extend a term that has run out."""
        if self._term.is_running and now > self._until():
            limit = now - timing.ON_TIME * self._interval
            unread = Wait.UNREAD if self._confirmed_at < limit else Wait.UNINFORMED
            is_renewed = self._term.renewed_at >= limit
            self._end(unread if is_renewed else Wait.UNRENEWED)

    def _end(self, why: Wait) -> None:
        if self._term.is_running:
            self._term.ended = self._last_end = why

    def _is_leaving(self) -> bool:
        return not self._wanted or bool(self._term.entry and self._term.entry.left)

    def _shows_our_term(self, lease: Lease | None) -> bool:
        if lease is None or (lease.holder, lease.group) != (self._holder, self._group):
            return False
        report = read_key_report(lease.profile.key_report)
        is_this_term = report is not None and report.term == self._term.number
        return is_this_term and says_it_may_own(lease) and self._term.uid in ("", lease.uid)

    def wrote(self, write: Write, now: float) -> None:
        """A renewal of our own has succeeded."""
        self._end_if_late(now)
        (lease, replaced, sent_at), term = write, self._term
        if term.is_running and not (self._shows_our_term(replaced) and self._shows_our_term(lease)):
            self._end(Wait.CHANGED)
        # If our wall clock stands still, the others see no renewal.
        elif self._shows_our_term(lease) and not (replaced and replaced.has_renewal_of(lease)):
            is_out = _is_out(lease) or self._reported.place is Place.OUT
            if term.began_at == math.inf and not is_out:
                self._begin(lease, now)
            if term.is_running:
                term.renewed_at = sent_at
        self._writes.append((lease.resource_version, sent_at))
        self._match_writes_with_the_watch()

    def took_over(self, lease: Lease, at: float) -> None:
        """Our write has replaced this Lease of another holder, perhaps before our first LIST."""
        self._predecessor = lease
        if at != math.inf:  # Otherwise we are told again, when the write has been answered.
            self._elders.replaced(lease, at)

    def _begin(self, lease: Lease, now: float) -> None:
        term = self._term
        term.began_at, term.first_version, term.uid = now, lease.resource_version, lease.uid
        if self._last_end in _LATE:  # If it was an outage, the others are coming back too.
            self._patient_until = now + timing.RETURN * self._interval

    # The Leases of the group

    def watched(self, lease: Lease, now: float) -> None:
        """The watch has sent this version of a Lease, and so all that came before it."""
        if lease.holder == self._holder:
            self._end_if_late(now)
            self._watched.append(lease.resource_version)
            self._match_writes_with_the_watch()

    def _match_writes_with_the_watch(self) -> None:
        # A watch is trusted only while LISTs correct it. After a silence, it may have lost events.
        store = self._store
        if store is not None and store.progress.list_error is None and not store.overflowed:
            for version, sent_at in self._writes:
                if version in self._watched and sent_at <= self._quiet_at():
                    self._inform(version, sent_at)

    def _inform(self, version: int, as_of: float) -> None:
        self._informed_at, self._can_list = max(self._informed_at, as_of), True
        self._term.informed |= self._term.is_running and version >= self._term.first_version

    def listed(self, store: LeaseStore, now: float) -> None:
        self.changed({self._name, *self._peers, *self._elders.names, *store.leases}, store, now)
        if store.overflowed:
            self.list_failed(now)
        else:
            self._elders.listed_as_of = max(self._elders.listed_as_of, store.progress.listed_as_of)
            self._inform(store.progress.listed_resource_version, store.progress.listed_as_of)

    def list_failed(self, now: float) -> None:
        """In an outage, renewals fail too. Then we keep our place, so that no key moves."""
        self._can_list &= not self._writes or self._writes[-1][1] <= self._informed_until()

    def changed(self, names: Iterable[str], store: LeaseStore, now: float) -> None:
        """The Leases with these names may have changed, or may be gone."""
        self._end_if_late(now)
        self._store = store
        # The watch may have lost the first events of an elder, for as long as API_QUIET.
        may_own_at = self._informed_at + (_ELDERS_WAIT - timing.API_QUIET) * self._interval
        for name in names:
            observed = store.leases.get(name)
            self._elders.changed(name, observed, may_own_at, now)
            if name == self._name and not self._is_still_ours(observed.lease if observed else None):
                self._end(Wait.CHANGED)
            if name in self._peers:
                self._look_at(name, now)
            if observed is None:
                continue
            report = read_key_report(observed.lease.profile.key_report)
            if observed.lease.profile.claims_keys and not _work_has_ended(observed.lease, report):
                self._longest_interval = max(self._longest_interval, observed.lease.interval or 0)
            if report:
                self._rumoured_epoch = max(self._rumoured_epoch, report.epoch)

    def summary_of(self, name: str) -> object:
        """While this stays the same, a change of that Lease needs no step. Most are renewals."""
        if name == self._name or not self._elders.is_empty or self._roster is None:
            return object()
        if (peer := self._peers.get(name)) is None:
            return self._rumoured_epoch > self._roster.epoch
        ours, report = self._term.entry, peer.newest_report
        is_awaited = peer.report.held or peer.report.epoch < (
            peer.entry.left or (ours or peer.entry).since
        )
        state = peer.over_at, peer.in_doubt, peer.is_late, report.held
        return state, report.epoch if is_awaited else 0, self._rumoured_epoch > self._roster.epoch

    def _is_still_ours(self, lease: Lease | None) -> bool:
        is_older = lease is not None and lease.resource_version < self._term.first_version
        return is_older or self._shows_our_term(lease)

    def _look_at(self, name: str, now: float) -> None:
        """The view may be late. So it can show that a term goes on, but not that it is gone."""
        peer, observed = self._peers[name], self._store.leases.get(name) if self._store else None
        if observed and observed.lease.resource_version <= peer.version:
            return
        was_over = peer.over_at <= now
        if not (observed and peer.see(observed.lease, observed.renewal.seen_at, now)):
            peer.in_doubt |= peer.renewal is not None
        if not was_over and (peer.in_doubt or peer.over_at <= now):
            self._rumoured_epoch = math.inf  # It has probably left the roster by itself.

    def read_lease(self, name: str, lease: Lease | None, sent_at: float, now: float) -> None:
        self._peers[name].read(lease, sent_at, now)

    def _obstacles(self, ours: Entry, roster: Roster) -> Obstacles:
        behind, held = defaultdict(set), set()
        for name, peer in self._peers.items():
            if peer.newest_report.epoch <= roster.epoch:
                peer.report = peer.newest_report
            if peer.report.held:
                held.add(peer.report.held)
            epoch = max(peer.report.epoch, peer.entry.entered)
            # Otherwise we outrank it, or it has no rank.
            if epoch < (peer.entry.left or ours.since):
                behind[epoch].add(seed_of(name, peer.entry.only))
        ranked = [(seed_of(k, v.only), v.since) for k, v in roster.members.items() if not v.left]
        laggards = (
            Laggards(frozenset(seeds), frozenset(seed for seed, since in ranked if since <= epoch))
            for epoch, seeds in behind.items()
        )
        return Obstacles(frozenset(laggards), frozenset(held))

    # The roster

    def sending(self, request: Request) -> None:
        if isinstance(request, ReadRoster):
            self._rumoured_epoch = 0
        elif isinstance(request, WriteRoster):
            self._may_have_written = True

    def failed(self, request: Request) -> None:
        if not isinstance(request, ReadLease):
            self._rumoured_epoch = math.inf
        if isinstance(request, WriteRoster) and (entry := request.roster.members.get(self._name)):
            self._term.is_ready |= (entry.holder, entry.term) == (self._holder, self._term.number)

    def wrote_roster(self, roster: Roster, sent_at: float, now: float) -> None:
        self.read_roster(roster, sent_at, now)
        self._written_epoch = roster.epoch

    def read_roster(self, roster: Roster | None, sent_at: float, now: float) -> None:
        """None if it cannot be read as a roster. A missing one has no seal, and the epoch 0."""
        self._end_if_late(now)
        before, self._may_have_written = self._roster, False
        if roster and before and 0 < roster.epoch < before.epoch:  # etcd was restored.
            self._end(Wait.UNSEALED)
            self._peers, self._written_epoch, self._first_epoch = {}, 0, math.inf
        if not (roster and before and roster.epoch == before.epoch):
            self._roster_seen_at = now
        self._roster, self._roster_read_at = roster, sent_at
        if roster is not None:
            intervals = (self._interval_of(*each) for each in roster.members.items())
            longest = max(self._longest_interval, roster.longest_interval, *intervals)
            self._longest_interval = longest
            self._first_epoch = min(self._first_epoch, roster.epoch)
        self._follow_peers(now)

        term, ours = self._term, self._own_entry()
        is_this_term = ours is not None and ours.term == term.number and term.is_running
        # If it has entered twice, it was out in between, and the others think that it has no keys.
        if ours and is_this_term and ours.entered == (term.entry or ours).entered:
            term.entry, self._confirmed_at = ours, sent_at
            self._end_if_late(now)
        elif term.entry is not None:
            self._end(Wait.REMOVED if roster and roster.sealed else Wait.UNSEALED)

    def _interval_of(self, name: str, entry: Entry) -> float:
        """Its own Lease says it best, because a wrong number in the roster could cost hours."""
        observed = self._store.leases.get(name) if self._store else None
        is_its_own = observed is not None and observed.lease.holder == entry.holder
        return (observed.lease.interval if observed and is_its_own else None) or entry.interval

    def _follow_peers(self, now: float) -> None:
        before, self._peers = self._peers, {}
        shown = self._store.leases if self._store else {}
        self._last_terms = {name: v for name, v in self._last_terms.items() if name in shown}
        self._last_terms |= {name: (v.holder, v.term) for name, v in self._members().items()}
        for name, entry in self._members().items():
            if entry.holder == self._holder:
                continue
            if (peer := before.get(name)) and peer.entry._replace(left=entry.left) == entry:
                peer.entry, self._peers[name] = entry, peer
            else:
                self._peers[name], rumour = _Peer(entry, now), self._rumoured_epoch
                if name == self._name and self._predecessor and self._predecessor.ended:
                    self._peers[name].see(self._predecessor, now, now)  # We have erased its note.
                self._look_at(name, now)
                self._rumoured_epoch = rumour

    def _members(self) -> dict[str, Entry]:
        return dict(self._roster.members) if self._roster and self._roster.sealed else {}

    def _own_entry(self) -> Entry | None:
        """Of this term, or of an earlier one."""
        roster = self._roster
        entry = roster.members.get(self._name) if roster and roster.sealed else None
        return entry if entry and entry.holder == self._holder else None

    def _next_roster_read_at(self) -> float:
        if self._roster and self._rumoured_epoch > self._roster.epoch:
            return -math.inf
        return self._roster_read_at + self._interval

    def _seals_at(self) -> float:
        return self._roster_seen_at + self.wait_for_seal

    def _must_list_to_seal(self) -> bool:
        """Only its Lease may still show that a slower member was in the roster."""
        is_unsealed = self._roster is not None and not self._roster.sealed
        return is_unsealed and self._elders.listed_as_of < self._roster_seen_at

    def _elders_know_at(self, now: float) -> float:
        """When a renewal can prove that our Lease has been in each LIST that they rely on."""
        if not (intervals := [each.interval for each in self._elders.at(now)]):
            return -math.inf
        wait = _ELDERS_WAIT * max(self._interval, *intervals)
        return self._term.began_at + wait

    def _changed(self, roster: Roster, now: float) -> Roster:
        """The roster as it should be."""
        if not roster.sealed:
            if not self._wanted:
                return roster
            if roster.epoch == 0 or roster.longest_interval < self._longest_interval:
                # Tell the others, and start the wait. The old members do not matter any more.
                return Roster({}, 0, self._longest_interval, False, roster.epoch)
            if now < self._seals_at() or self._must_list_to_seal():
                return roster
        members, epoch = self._members(), roster.epoch + 1  # No epoch lies between it and ours.
        departure = roster.last_departure if roster.sealed else 0
        for name, peer in self._peers.items():
            if self._is_over(peer, now):
                del members[name]
                departure = epoch if peer.left_cleanly and not peer.entry.left else departure

        term, ours = self._term, self._own_entry()
        if ours is not None and not ours.left and not self._wanted:
            members[self._name], departure = ours._replace(left=epoch), epoch
        if ours is not None and ours.term < term.number and (ours.left or not self._wanted):
            del members[self._name]
        changed = Roster(members, departure, 0, True, roster.epoch)
        is_ready = self._wanted and term.is_running and not term.entry
        if is_ready and self._why_not_enter(changed, now) is None:
            since = members[self._name].since if self._name in members else epoch
            entry = Entry(self._holder, term.number, self._interval, epoch, since, only=self.only)
            members[self._name] = entry
        return changed

    def _with_those_ready(self, roster: Roster, now: float) -> Roster:
        """If many members enter at once, as after an outage, few of their own writes succeed."""
        # If we leave, they may be leaving too, and nobody would remain to take them out again.
        if not (roster.sealed and self._wanted) or self._store is None:
            return roster
        members, epoch = dict(roster.members), roster.epoch + 1
        for name, observed in self._store.leases.items():
            lease, earlier = observed.lease, members.get(name)
            report = read_key_report(lease.profile.key_report)
            if not (report and report.place is Place.READY and lease.interval):
                continue
            # Our view may be late. An entry for a member that is gone would cost time.
            is_recent = now - observed.renewal.seen_at < timing.API_QUIET * lease.interval
            is_new = (lease.holder, report.term) != self._last_terms.get(name)
            if earlier is None:
                has_room = len(members) < MOST_MEMBERS
            else:
                has_room = earlier.holder == lease.holder and earlier.term < report.term
            is_other = says_it_may_own(lease) and lease.holder != self._holder
            if is_other and is_recent and is_new and has_room:
                since = earlier.since if earlier and not earlier.left else epoch
                entry = Entry(lease.holder, report.term, lease.interval, epoch, since)
                members[name] = entry._replace(only=report.role.only)
        return roster._replace(members=members)

    def _is_over(self, peer: _Peer, now: float) -> bool:
        if peer.renewal is not None and peer.is_late and now < self._patient_until:
            return False
        return now >= peer.over_at and (self._term.is_running or not self._wanted)

    def _covers_us(self, entry: Entry) -> bool:
        """Whether it has a rank for every key that we serve."""
        return not entry.left and entry.only in ("", self.only)

    def _why_not_enter(self, roster: Roster, now: float) -> Wait | None:
        term, members = self._term, roster.members
        earlier = members.get(self._name)
        is_needed = not any(map(self._covers_us, members.values()))
        has_waited = now >= term.began_at + timing.PROBATION * self._interval
        has_place = earlier is not None or roster.last_departure > self._first_epoch
        is_informed = term.informed and now <= self._informed_until()
        table = (
            (not roster.sealed, Wait.UNSEALED),
            (not is_informed, Wait.UNINFORMED if has_waited else Wait.ENTERING),
            (term.renewed_at < self._elders_know_at(now), Wait.ELDERS),
            (earlier is not None and earlier.holder != self._holder, Wait.PREDECESSOR),
            (earlier is None and len(members) >= MOST_MEMBERS, Wait.FULL),
            (not (is_needed or has_waited or has_place), Wait.NEW),
        )
        return next((why for applies, why in table if applies), None)


def _work_has_ended(lease: Lease, report: KeyReport | None) -> bool:
    """If the member lends its keys, the note may be about another process than the worker."""
    return lease.ended and not (report and report.role.lends)


def _is_out(lease: Lease) -> bool:
    report = read_key_report(lease.profile.key_report)
    return report is None or report.place is Place.OUT
