"""Each condition of the proof is needed. Each script is safe with it, and not safe without it."""

import dataclasses
import logging
import math

import pytest

from lease_identity.lease import roster
from lease_identity.lease.key_report import Place, read_key_report
from lease_identity.ownership import keeper
from lease_identity.ownership.holdings import Holdings
from lease_identity.ownership.rules import protocol
from lease_identity.ownership.rules.elders import Elders
from lease_identity.ownership.rules.protocol import Protocol
from lease_identity.ownership.rules.share import Laggards, Ranking, Share
from tests.simulation.key_world import BrokenPromise, KeyWorld
from tests.simulation.virtual_api import now, virtualize

TWO = "0 join a; 0 join b; "
SLOW_ONE = "0 join a interval=20; 60 freeze a 100; "
LONG_CLAIMS = "0 join a program=claims work=40; "
LENDER = "0 sidecar a; 0 join b; "
SEEDS = range(6)

CASES = {}


def needed_in(script):
    """Marks a subclass of `Protocol`, or a function that patches, which removes one condition."""

    def register(removal):
        CASES[removal.__name__] = removal, script
        return removal

    return register


@pytest.fixture(autouse=True)
def _virtual(monkeypatch, caplog):
    virtualize(monkeypatch)
    caplog.set_level(logging.CRITICAL, "lease_identity")


# 1. When a term ends


@needed_in(TWO + "40 fault a refuse renew 30; 40 fault a drop event 30")
class OwnsWithoutRenewals(Protocol):
    def _until(self):
        return self._confirmed_at + 20 if self._term.entry else math.inf


@needed_in(TWO + "40 fault a refuse roster 40; 40 delete roster")
class OwnsWithoutReadingTheRoster(Protocol):
    def _until(self):
        return self._term.renewed_at + 20


@needed_in(TWO + "40 fault a refuse roster-put 45; 40 delete roster")
class OwnsByAnyRoster(Protocol):
    def read_roster(self, roster, sent_at, now):
        entry, self._term.entry = self._term.entry, None
        super().read_roster(roster, sent_at, now)
        if entry and not self._term.entry:
            self._term.entry, self._confirmed_at = entry, sent_at


@needed_in(
    TWO + "40 fault all drop event 45; " + "; ".join(f"{40 + n / 2} delete a" for n in range(90))
)
class OwnsAfterItsLeaseWasDeleted(Protocol):
    def _shows_our_term(self, lease):
        self._term.uid = ""
        return lease is None or super()._shows_our_term(lease)


# 2. When a term is taken out of the roster


@needed_in(TWO + "40 freeze a 30")
def removes_after_a_short_silence(patch):
    after = protocol._Peer.after
    patch(protocol._Peer, "after", lambda peer, intervals: after(peer, intervals - 1))


@needed_in(TWO + "40 fault b drop event-a 45")
class TakesItsViewForAConsistentRead(Protocol):
    def read_lease(self, name, lease, sent_at, now):
        super().read_lease(name, self._store.leases[name].lease, sent_at, now)


@needed_in(TWO + "39 freeze a 30; 39 delete a")
def removes_a_member_without_a_lease_at_once(patch):
    read = protocol._Peer.read

    def read_and_judge(peer, lease, sent_at, now):
        read(peer, lease, sent_at, now)
        peer.over_at = peer.over_at if lease else now

    patch(protocol._Peer, "read", read_and_judge)


@needed_in(LONG_CLAIMS + "0 join b; 49 fault a mute renew|event 5; 49 drain a")
class SaysThatItDrainsWhileItHasClaims(Protocol):
    may_hold_keys = False


# 3. The seal


@needed_in(TWO + "39 freeze a 40; 39 delete roster")
class SealsEarly(Protocol):
    def _seals_at(self):
        return super()._seals_at() - 20


@needed_in(SLOW_ONE + "61 delete roster; 61 join b interval=3; 80 end")
class SealsByItsOwnInterval(Protocol):
    def _seals_at(self):
        return self._roster_seen_at + 2.5 * self._interval


@needed_in(SLOW_ONE + "61 delete roster; 61 join b interval=3; 61 fault b refuse list 9; 80 end")
class SealsWithoutAList(Protocol):
    def _must_list_to_seal(self):
        return False


def _seal_without(patch, part):
    seal = roster._seal
    patch(roster, "_seal", lambda text, uid: seal(*{"text": ({}, uid), "uid": (text, "")}[part]))


@needed_in(TWO + "39 freeze a 20; 39 remove a; 39 forget_writers")
def seal_ignores_the_text(patch):
    _seal_without(patch, "text")


@needed_in("0 join b; 30 join a; 59 freeze a 20; 59 restore 25")
def seal_ignores_the_uid(patch):
    _seal_without(patch, "uid")


@needed_in("0 join b; 30 join a; 59 freeze a 20; 59 put_back 25")
def seal_ignores_the_writer(patch):
    patch(roster, "_has_other_writer", lambda metadata: False)


# 4. The report


@needed_in("0 join a; 30 join b; 45 fault a refuse roster-get 15")
class ReportsAnEpochThatItHasNotApplied(Protocol):
    def report(self, held):
        leases = [each.lease for each in self._store.leases.values()] if self._store else []
        reports = [read_key_report(each.profile.key_report) for each in leases]
        ours = super().report(held)
        return ours._replace(epoch=max(each.epoch for each in [ours, *reports] if each))


@needed_in("0 join a program=owns; 30 join b; 60 end")
def reports_no_keys_in_their_grace(patch):
    patch(Holdings, "_note", lambda *_, keep: None)


# 5. When a member takes a key


@needed_in(TWO + "30 end")
def takes_keys_of_any_rank(patch):
    patch(Share, "includes", lambda share, key: not share.obstacles.block(key))


@needed_in(LONG_CLAIMS + "30 join b; 55 end")
class TakesKeysThatAReportNames(Protocol):
    def _obstacles(self, ours, roster):
        return super()._obstacles(ours, roster)._replace(held=frozenset())


@needed_in("0 join a; 30 join b; 55 end")
class WaitsForNoReport(Protocol):
    def _obstacles(self, ours, roster):
        return super()._obstacles(ours, roster)._replace(laggards=frozenset())


@needed_in("0 join a; 30 join b; 35 join c; 49 freeze a 12")
class CountsOnMembersThatCameLater(Protocol):
    """For 5b, it is content if any other member of the roster outranks X."""

    def _obstacles(self, ours, roster):
        obstacles = super()._obstacles(ours, roster)
        others = frozenset(map(protocol.seed_of, self._peers))
        laggards = (Laggards(v.seeds, v.always_ranked | others) for v in obstacles.laggards)
        return obstacles._replace(laggards=frozenset(laggards))


@needed_in(
    LONG_CLAIMS + "0 join c; 30 join b program=claims work=40; 61 fault b mute roster-put 1; "
    "61 fault b refuse roster-get 15; 61 leave b; 62 open b"
)
class UsesAReportForALaterEpoch(Protocol):
    def _obstacles(self, ours, roster):
        for peer in self._peers.values():
            peer.report = peer.newest_report
        return super()._obstacles(ours, roster)


# Members that serve one key


@needed_in("0 join a only=key-0; 0 join b; 30 end")
def takes_keys_that_it_does_not_serve(patch):
    beaten_by = Ranking.beaten_by

    def as_if_it_served_all(ranking, key):
        return beaten_by(ranking._replace(seed=ranking.seed._replace(only="")), key)

    patch(Ranking, "beaten_by", as_if_it_served_all)


@needed_in("0 join a; 0 join x only=key-0; 30 join b; 49 freeze a 12")
class CountsOnAMemberThatDoesNotServeTheKey(Protocol):
    def _obstacles(self, ours, roster):
        obstacles = super()._obstacles(ours, roster)
        laggards = (
            Laggards(v.seeds, frozenset(seed._replace(only="") for seed in v.always_ranked))
            for v in obstacles.laggards
        )
        return obstacles._replace(laggards=frozenset(laggards))


@needed_in("0 join a only=key-0; 39 freeze a 5; 40 join b")
def waits_for_no_member_that_serves_one_key(patch):
    may_take = Laggards.may_take
    patch(Laggards, "may_take", lambda v, key: may_take(v, key) and not max(v.seeds).only)


# Members that lend their keys


@needed_in(LENDER + "45 crash a; 75 end")
def promises_more_than_its_share(patch):
    safe_until = Holdings.safe_until
    patch(Holdings, "safe_until", lambda holdings, hold: safe_until(holdings, hold) + 20)


@needed_in(LENDER + "45 crash a; 45 note a; 50 end")
def believes_a_note_about_a_lender(patch):
    patch(protocol, "_work_has_ended", lambda lease, report: lease.ended)


@needed_in("0 sidecar a id=x; 45 crash a; 45 note a; 46 sidecar b id=x; 55 end")
def believes_a_note_about_its_predecessor(patch):
    believes_a_note_about_a_lender(patch)


@needed_in(
    "0 sidecar a interval=20; 75 crash a; 75 note a; 75 delete roster; 75 join b interval=3; 90 end"
)
def seals_without_the_interval_of_a_lender_that_has_ended(patch):
    believes_a_note_about_a_lender(patch)


@needed_in(LENDER + "45 sicken a 5")
def leaves_at_once_after_a_failed_probe(patch):
    patch(Holdings, "is_busy", lambda *_: False)


@needed_in(LENDER + "45 exit a; 50 end")
def leaves_at_once_when_it_stops(patch):
    leaves_at_once_after_a_failed_probe(patch)


@needed_in(LENDER + "45 hurry a; 60 end")
def says_that_it_has_stopped_while_a_promise_lasts(patch):
    patch(Holdings, "has_promises", lambda *_: False)


@needed_in(LENDER + "45 delete a; 46 exit a; 60 end")
def a_lost_claim_ends_its_promise(patch):
    lose = Holdings._lose

    def lose_and_forget(holdings, holds):
        lose(holdings, holds)
        holdings._lost |= dict.fromkeys(holds, now() + holdings.margin)

    patch(Holdings, "_lose", lose_and_forget)


# Beside members of 0.2


@needed_in("0 join a; 30 elder e; 80 end")
class LeavesNoKeysToElders(Protocol):
    def share(self, now, **state):
        share = super().share(now, **state)
        rivals = frozenset(map(protocol.seed_of, self._peers))
        return share._replace(ranking=share.ranking._replace(rivals=rivals))


@needed_in("0 join a program=claims work=60; 30 elder e; 80 end")
def keeps_its_claims_against_an_elder(patch):
    patch(Share, "deadline_of", lambda share, key: math.inf)


@needed_in("0 join a; 30 fault a refuse list|watch|event 50; 30 elder e")
class OwnsWithoutKnowingTheLeases(Protocol):
    def _informed_until(self):
        return math.inf


@needed_in(
    "0 join a; 40 freeze a 70; 40 fault a drop event 70; 40 elder e; 109 fault a delay list 8"
)
class TrustsAWatchAfterASilence(Protocol):
    def watched(self, lease, now):
        super().watched(lease, now)
        for version, sent_at in self._writes:
            if version == lease.resource_version:
                self._inform(version, sent_at)

    def wrote(self, write, now):
        super().wrote(write, now)
        if write.lease.resource_version in self._watched:
            self._inform(write.lease.resource_version, write.sent_at)


@needed_in("0 elder e; 0 join z; 40 exit z; 49 join a; 49 fault e refuse list|watch|event 30")
class EntersBeforeEldersKnowOfIt(Protocol):
    def _elders_know_at(self, now):
        return -math.inf


@needed_in("0 elder e; 0 join a; 59 freeze e 20; 59 delete e")
def forgets_an_elder_whose_lease_is_gone(patch):
    patch(Elders, "_remember", lambda *_: None)


@needed_in(
    "0 elder e; 50 join a; 62 fault a refuse list|watch 33; 62 fault a drop event 48; "
    "91 fault a delay renew 14"
)
class KeepsATermAfterItSaidThatItTakesNoKeys(Protocol):
    def report(self, held):
        term = dataclasses.replace(self._term)
        if (report := super().report(held)).place is Place.OUT:
            self._term = term
        return report


def _first_broken_promise(script):
    for seed in SEEDS:
        try:
            KeyWorld(script, seed).run()
        except BrokenPromise as error:
            return seed, str(error)
    pytest.fail("every promise was kept")


@pytest.mark.parametrize("case", CASES)
def test_the_condition_is_needed(case):
    removal, script = CASES[case]
    with pytest.MonkeyPatch.context() as patches:
        if isinstance(removal, type):
            patches.setattr(keeper, "Protocol", removal)
        else:
            removal(patches.setattr)
        seed, problem = _first_broken_promise(script)
    assert "two owners" in problem or "grace" in problem

    assert KeyWorld(script, seed).run().limit is None
