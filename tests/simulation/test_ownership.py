"""No key ever has two owners, and every key soon has one. `KeyWorld` checks the first itself.

For a longer hunt: `KEY_SEEDS=100:2000 make test ARGS="-k test_through_any_trouble"`.
"""

import logging
import os
import random

import pytest

from lease_identity.ownership.rules import protocol
from lease_identity.runtime import timing
from tests.simulation.key_members import KEYS
from tests.simulation.key_scripts import calm_script, faulty_script
from tests.simulation.key_world import BrokenPromise, KeyWorld
from tests.simulation.virtual_api import virtualize

INTERVAL = 10
GRACE = timing.GRACE * INTERVAL
SEEDS = range(*map(int, os.environ.get("KEY_SEEDS", "0:14").split(":")))
DEAD_WATCH = "0 fault all drop event inf; "


@pytest.fixture(autouse=True)
def _virtual(monkeypatch, caplog):
    virtualize(monkeypatch)
    caplog.set_level(logging.CRITICAL, "lease_identity")


def three(seed, options=""):
    """A script for a group that is at rest, and a moment for what happens next."""
    draw = random.Random(seed)
    joins = (f"{draw.uniform(0, 10):.2f} join {name} {options}; " for name in "abc")
    return "".join(joins), round(draw.uniform(40, 50), 2)


def moves_since(world, moment):
    return [each for each in world.gaps if each.end > moment]


# In intervals of the slowest member: how soon after the trouble every key has an owner, and how
# long a handover may take from then on.
@pytest.mark.parametrize(
    ("programs", "seed"), [*((False, v) for v in SEEDS), *((True, v) for v in SEEDS[::3])]
)
@pytest.mark.parametrize(
    ("kind", "bound", "handover"),
    [("plain", 4, 0.55), ("dead watch", 6, 2), ("beside 0.2", 9, 0.55)],
)
def test_through_any_trouble(kind, bound, handover, programs, seed):
    elders = kind == "beside 0.2"
    script, slowest = faulty_script(f"{kind} {seed}", elders=elders, programs=programs)
    script = DEAD_WATCH + script if kind == "dead watch" else script
    world = KeyWorld(script, seed, rest=(bound + handover + 0.5) * slowest).run()
    if world.limit is None:
        for gap in moves_since(world, world.calm_at + bound * slowest):
            if gap.key in world.served:
                assert gap.end - gap.start <= handover * slowest, (gap, script)


@pytest.mark.parametrize("seed", range(4))
def test_members_that_come_and_go_make_no_claim_lost(seed):
    world = KeyWorld(calm_script(seed), seed, rest=30).run()
    assert world.counts["claims"] > 0
    assert world.counts["lost claims"] == 0


def test_a_join_waits_for_long_claims():
    world = KeyWorld("0 join a program=claims work=45; 40 join b", rest=70).run()
    assert world.counts["lost claims"] == 0
    assert min(each.end for each in moves_since(world, 40)) >= 40 + 2 * INTERVAL + 45
    assert world.longest_gap(40) <= 0.3


@pytest.mark.parametrize(("program", "longest"), [("claims", 0.3), ("owns", GRACE + 0.5)])
@pytest.mark.parametrize(
    "steps",
    [
        "join d",
        "join d, exit a, join e, exit b, join f, exit c",
        "exit a, join d, exit b, join e, exit c, join f",
    ],
)
def test_a_join_or_a_rolling_restart_leaves_only_a_short_gap(steps, program, longest):
    script, at = three(steps, options := f"program={program}")
    for number, step in enumerate(steps.split(", ")):
        script += f"{at + 3 * number} {step} {options if 'join' in step else ''}; "
    world = KeyWorld(script, rest=30).run()
    assert 0 < world.longest_gap(at) <= longest
    assert world.counts["lost claims"] == 0
    assert program == "owns" or world.claimed == set(KEYS)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("moves", "longest"),
    [
        (["join d"], 0.3),
        (["exit c"], 0.3),
        (["leave c"], 0.3),
        (["drain c"], 0.3),
        (["crash c", "note c"], 0.3),
        (["crash c"], 2.5 * INTERVAL + 0.3),
    ],
    ids=str,
)
def test_only_the_keys_of_the_member_that_came_or_went_move(moves, longest, seed):
    script, at = three(seed)
    world = KeyWorld(script + "; ".join(f"{at} {each}" for each in moves), seed, rest=30).run()
    assert 0 < world.longest_gap(at) <= longest
    assert all(moves[0][-1] in (each.before, each.after) for each in moves_since(world, at))


@pytest.mark.parametrize("ending", ["50 exit a", "50 crash a; 51 note a"])
def test_the_first_member_of_a_group_that_has_run_before_owns_at_once(ending):
    world = KeyWorld(f"0 join a; {ending}; 100 join b", rest=1).run()
    assert 0 < world.longest_gap(100) <= 0.5


def test_members_that_exit_together_on_a_slow_api_leave_no_term_to_wait_for(monkeypatch):
    monkeypatch.setattr("tests.simulation.faulty_link._SLOWEST", 0.7)
    script = "".join(f"0 join {name}; 60 exit {name}; " for name in ("m0", "m1", "m2"))
    assert 0 < KeyWorld(script + "80 join z", rest=30).run().longest_gap(80) < INTERVAL


def test_a_member_that_leaves_does_not_enter_a_newcomer_that_is_leaving_too(monkeypatch):
    monkeypatch.setattr("tests.simulation.faulty_link._SLOWEST", 0.3)
    script = "0 join m0; 0 join m1; 60 join a; 60 join b; "
    script += "65.8 exit m0; 67.1 exit m1; 67.1 exit a; 67.5 exit b; 85 join z"
    assert 0 < KeyWorld(script, rest=30).run().longest_gap(85) < INTERVAL


@pytest.mark.parametrize("options", ["", "id=looping"])
def test_a_crash_loop_takes_no_keys(options):
    script, start = three(0)
    at = start
    for number, lifetime in enumerate([1, 19, 5, 19]):
        script += f"{at} join x{number} {options}; {at + lifetime} crash x{number}; "
        at += lifetime + 1
    assert not moves_since(KeyWorld(script, rest=30).run(), start)


@pytest.mark.parametrize("seconds", [13, 21, 35, 48])
@pytest.mark.parametrize("kind", ["refuse", "drop"])
def test_the_keys_have_owners_soon_after_an_outage(kind, seconds):
    script, at = three(seconds)
    world = KeyWorld(f"{script}{at} fault all {kind} . {seconds}", rest=25).run()
    gap = world.longest_gap(at + seconds)
    assert gap <= 1.2 * INTERVAL
    assert gap > 0 or seconds < 2 * INTERVAL, "only a short outage may cost nothing"


def owners(world):
    return {each.key: each.after for each in sorted(world.gaps, key=lambda gap: gap.end)}


def test_members_with_different_keys_share_a_group():
    script = "0 join a only=key-0; 0 join b only=key-0; 60 join c only=key-1"
    world = KeyWorld(script, rest=30).run()
    assert {key for key, owner in owners(world).items() if owner} == {"key-0", "key-1"}
    (gap,) = (each for each in moves_since(world, 60) if each.after)
    assert (gap.key, gap.after, gap.end < 60.5) == ("key-1", "c", True)
    assert world.unowned_seconds == {"a": 0, "b": 0, "c": 0}


@pytest.mark.parametrize("victim", "abc")
@pytest.mark.parametrize("first", "abc")
def test_the_crash_of_a_member_that_only_waits_leaves_no_key_unowned(first, victim):
    """Whichever ranks highest, the first keeps the key."""
    role = "only=key-0 program=claims work=inf"
    script = "".join(f"{0 if v == first else 30} join {v} {role}; " for v in "abc")
    script += f"30 join other only=key-1; 72 crash {victim}"
    world = KeyWorld(script, rest=22).run()
    bystander = world.unowned_seconds.pop("other")
    assert {each > 0 for each in world.unowned_seconds.values()} == {victim == first}
    assert bystander is None or victim == first, "it cannot rank the members for key-0"


def test_a_member_that_another_puts_in_the_roster_still_serves_only_its_key():
    script = "0 join a; 30 join b only=key-0; 30 fault b refuse roster-put inf; 35 join c"
    world = KeyWorld(script, rest=25).run()
    assert not world.waiting
    assert None not in owners(world).values()


def test_a_member_that_cannot_enter_knows_that_nobody_serves_its_key():
    script = "0 join a only=key-0; 40 join b only=key-1; 40 join c only=key-0; "
    world = KeyWorld(script + "40 fault all refuse roster-put inf", rest=15).run()
    assert [name for name, seconds in world.unowned_seconds.items() if seconds] == ["b"]


@pytest.mark.parametrize("move", ["sicken a 60", "exit a"])
def test_the_keys_of_a_sidecar_move_when_its_answers_have_run_out(move):
    world = KeyWorld(f"0 sidecar a; 0 join b; 45 {move}; 80 end").run()
    assert set(owners(world).values()) == {"b"}
    # After a failed probe, it writes its report once a second.
    assert 0 < world.longest_gap(45) <= 1.3


def test_a_sidecar_whose_probe_passes_again_is_new_although_a_member_has_left_meanwhile():
    script = "0 sidecar a; 0 join b; 0 join c; 45 sicken a 45; 80 exit c"
    world = KeyWorld(script, rest=25).run()
    assert min(each.end for each in moves_since(world, 90)) >= 90 + timing.PROBATION * INTERVAL


@pytest.mark.parametrize("seconds", [3, 15, 60])
def test_sidecars_own_all_keys_again_after_all_probes_have_failed(seconds):
    script = f"0 sidecar a; 0 sidecar b; 45 sicken a {seconds}; 45 sicken b {seconds}"
    world = KeyWorld(script, rest=65).run()
    assert set(owners(world).values()) == {"a", "b"}
    assert world.longest_gap(45 + seconds) <= 4 * INTERVAL
    assert world.unowned_seconds == {"a": 0, "b": 0}


def test_a_member_waits_for_room_in_a_full_roster(monkeypatch):
    monkeypatch.setattr(protocol, "MOST_MEMBERS", 3)
    # The write of d may put b and c in too, but there is room for only one of them.
    script = "0 join a; 30 join b; 30 join c; 35 join d; "
    script += "30 fault b refuse roster-put 30; 30 fault c refuse roster-put 30"
    world = KeyWorld(script, rest=20).run()
    assert [*world.waiting.values()] == [protocol.Wait.FULL]
    assert set(world.unowned_seconds.values()) == {0}

    world = KeyWorld(script + "; 80 exit a", rest=1).run()
    assert set(owners(world).values()) == set("bcd")


def test_a_member_lists_no_more_often_than_a_reader():
    script, at = three(0)
    world = KeyWorld(f"{script}{at} join d; {at} read; {at + 50} exit a", rest=200).run()
    assert 0 < world.members["d"].link.sent["list"] <= world.reader.link.sent["list"]


@pytest.mark.parametrize("ids", [("", ""), ("id=one", "id=two")], ids=["random", "stable"])
def test_an_upgrade_and_a_rollback(ids):
    one, two = ids
    script = (
        f"0 elder a {one}; 0 elder b {two}; "
        f"50 exit a; 52 join c program=claims work=15 {one}; "
        f"110 exit b; 112 join d program=claims work=15 {two}; "
        f"180 crash d; 182 elder e {two}; 250 exit c; 270 elder f {one}"
    )
    world = KeyWorld(script, rest=50).run()
    assert world.limit is None
    assert {each.after for each in world.gaps} == set("abcdef")


@pytest.mark.parametrize(
    ("script", "limit"),
    [
        (
            "0 join a interval=20; 60 freeze a 30; 61 delete all; 61 join b interval=3",
            "the roster and the Lease of a slower member were both gone",
        ),
        (
            "0 elder e; 0 join a; 40 exit a; 59 freeze e 5; 59 delete e; 59 join b",
            "the Lease of an elder was gone before the other member saw it",
        ),
        (
            "0 join a interval=20; 61 freeze a 30; 61 delete a; 61 elder e interval=3",
            "an elder met mixed intervals and a Lease that was gone",
        ),
        (
            "0 sidecar a; 0 elder e; 65 crash a; 65 note a; 90 end",
            "an elder took the keys of a sidecar that has ended",
        ),
    ],
    ids=["slower member", "unseen elder", "mixed intervals", "ended sidecar"],
)
def test_the_accepted_limits_are_real(script, limit):
    assert KeyWorld(script).run().limit == limit


def test_the_accepted_limit_of_a_watch_that_hides_an_elder_is_real():
    with pytest.raises(BrokenPromise, match="two owners"):
        KeyWorld("0 join a; 0 fault a drop event-e inf; 80 elder e", rest=45).run()


def test_an_elder_leaves_keys_to_a_member_that_does_not_serve_them_and_the_metric_says_so():
    world = KeyWorld("0 elder e; 0 join a only=key-0", rest=80).run()
    assert None in owners(world).values()
    assert world.unowned_seconds["a"] > 40


def test_a_member_waits_for_the_elder_whose_lease_it_took_over():
    script = "0 elder e id=x; 0 join z; 30 exit z; 59 fault e drop . 20; 59 join a id=x"
    world = KeyWorld(script, rest=20).run()
    assert world.limit is None
    assert world.members["a"].owned


def test_a_member_remembers_the_interval_of_a_roster_that_is_deleted_again():
    script = (
        "0 join a interval=20; 0 join c interval=3; 60 freeze a 40; 61 delete all; "
        "66 crash c; 66 delete c; 66 join b interval=3; 68 delete roster"
    )
    assert KeyWorld(script).run().limit is None


def test_a_run_depends_only_on_its_seed():
    script, _ = faulty_script(0)
    assert sorted(KeyWorld(script).run().gaps) == sorted(KeyWorld(script).run().gaps)
