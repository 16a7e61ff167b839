"""Each alert firing and staying quiet, under `promtool test rules`. Times are in minutes."""

import json
from dataclasses import replace

import pytest

from tests.monitoring import sources
from tests.monitoring.enforcement import enforced
from tests.monitoring.exports import (
    APISERVERS,
    GONE,
    OWN,
    SHOP,
    UNREACHABLE,
    Value,
    all_groups,
    collector,
    discovered,
    hold,
    key_taker,
    observe,
    of_release_0_2,
    rising,
    run,
    run_not_current,
    run_watching,
    series,
    view,
)
from tests.monitoring.promtool import promtool
from tests.monitoring.scenario import PREFIX, Firing, Quiet, Scenario, Timeline

COUNT_SLO = "group:lease_identity_count_sli:avg1d"
FRESHNESS_SLO = "group:lease_identity_freshness_sli:avg1d"
FAILING = rising(12, since=5)


def three(timeline: Timeline) -> dict[str, Timeline]:
    return {"a": timeline, "b": timeline, "c": timeline}


def slow_rollout(size: int) -> dict[str, Timeline]:
    """Every 4 minutes a new pod starts; each scrape happens to see the surge."""
    surge, settled = run(size + 1, expected=size), run(size, expected=size)
    starting = run_not_current("failing", expected=size, failures=1)
    end = 5 + 4 * size
    pods = {}
    for n in range(size):
        start = 5 + 4 * n
        pods[f"old-{n}"] = {0: settled, 5: surge, start + 3.5: UNREACHABLE, start + 4: GONE}
        pods[f"new-{n}"] = {start: UNREACHABLE, start + 1: starting, start + 2: surge, end: settled}
    return pods


ROLLOUTS = [
    Scenario(
        "a rolling update of 40 minutes",
        minutes=70,
        pods=slow_rollout(10),
        quiet=[Quiet("MembersUnexpected", 44), Quiet("CountSLOMissed", 70)],
        values={FRESHNESS_SLO: 1},
    ),
    Scenario(
        "old and new pods disagree about --expected",
        minutes=50,
        pods={
            "old": {0: run(5, expected=5), 5: run(4, expected=5), 40: GONE},
            "new": {5: run(4, expected=3), 40: run(3, expected=3)},
        },
        values={COUNT_SLO: 1, FRESHNESS_SLO: 1},
    ),
    Scenario(
        "the only instance is recreated",
        minutes=20,
        pods={
            "old": {0: observe(3), 5: GONE},
            "new": {7: UNREACHABLE, 8: observe(None), 9: observe(3)},
        },
        quiet=[Quiet("Down", 8.5), Quiet("Blind", 8.5)],
        values={COUNT_SLO: 1},
    ),
    Scenario(
        "a stable id is handed over",
        minutes=20,
        pods={"old": {0: hold(), 5: hold("displaced"), 8: GONE}, "new": {5: hold()}},
        quiet=[Quiet("NameConflict", 7.5)],
    ),
]


def missing(minute: float, live: int, expected: int) -> Firing:
    return Firing(
        "MembersMissing", minute, f"{SHOP} has {live} live of {expected} expected members.", SHOP
    )


def watched(timeline: dict[float, dict | None]) -> dict[str, Timeline]:
    """`run -A`, and the counts of the group `shop` at each time. None if there is no such group."""
    ours = run(3) | all_groups()
    return {"a": {t: ours | (discovered(**shop) if shop else {}) for t, shop in timeline.items()}}


def growing(start: int, counts: range) -> dict[float, dict]:
    """One more member every 4 minutes."""
    times = {start + 4 * n: live for n, live in enumerate(counts)}
    return {t: {"live": live, "expected": 20, "joined": t} for t, live in times.items()}


TWO = {"live": 2, "expected": 2}

SCALING = [
    Scenario(
        "a slow scale-up from 2 to 20",
        minutes=100,
        pods=watched({0: TWO, 15: TWO | {"expected": 20}} | growing(19, range(3, 21))),
        quiet=[Quiet("MembersMissing", 18.5), Quiet("MembersMissing", 60)],
    ),
    Scenario(
        "a scale-up that stops at 5",
        minutes=45,
        pods=watched({0: TWO, 15: TWO | {"expected": 20}} | growing(19, range(3, 6))),
        firing=[missing(34.5, 5, 20)],
        quiet=[Quiet("MembersMissing", 33)],
    ),
    Scenario(
        "17 of 20 are killed just after a scale-up",
        minutes=25,
        pods=watched(
            {0: TWO, 15: {"live": 20, "expected": 20, "joined": 15}}
            | {16: {"live": 3, "stale": 17, "expected": 20, "joined": 15, "lost": 15.5}}
        ),
        firing=[missing(18, 3, 20)],
    ),
    Scenario(
        "a rollout keeps 2 of 8 away for 40 minutes, and then gets stuck",
        minutes=70,
        pods=watched(
            {0: {"live": 8, "expected": 8}}
            | {t: {"live": 6, "expected": 8, "joined": t, "versions": 2} for t in range(15, 56, 4)}
        ),
        firing=[missing(62.5, 6, 8)],
        quiet=[Quiet("MembersMissing", 55), Quiet("VersionSkew", 70)],
    ),
    Scenario(
        "a member in a crash loop joins again and again, which is not progress",
        minutes=40,
        pods=watched(
            {0: TWO}
            | {t: {"live": 1, "expected": 2, "joined": t, "lost": t} for t in range(15, 40, 3)}
        ),
        firing=[missing(17, 1, 2)],
    ),
    Scenario(
        "the count moves within a range, and then leaves it at both ends",
        minutes=70,
        pods={
            "a": {
                minute: observe(live, group=SHOP, expected=2, most=20)
                for minute, live in {0: 2, 5: 20, 30: 3, 35: 1, 45: 21}.items()
            }
        },
        firing=[
            missing(37, 1, 2),
            Firing(
                "MembersUnexpected",
                60,
                f"{SHOP} has 21 live members, more than the 20 expected.",
                SHOP,
            ),
        ],
        quiet=[Quiet("MembersUnexpected", 29)],
    ),
    Scenario(
        "two versions for an hour, with a short outage",
        minutes=70,
        pods=watched(
            {0: TWO, 5: TWO | {"versions": 2}, 30: {"live": None}, 32: TWO | {"versions": 2}}
        ),
        firing=[Firing("VersionSkew", 65, f"{SHOP} has run 2 versions for over an hour.", SHOP)],
        quiet=[Quiet("VersionSkew", 64)],
    ),
]

NOBODY = {"live": 0, "expected": 2, "joined": None}

ALL_GROUPS = [
    Scenario(
        "a new group takes 4 minutes to start, and is removed later; then the operator restarts",
        minutes=60,
        pods={
            "old": watched({0: None, 10: NOBODY, 14: TWO, 25: None})["a"] | {40: GONE},
            "new": watched({40: None})["a"],
        },
        quiet=[Quiet("NoLiveMembers", 13.5), Quiet("Down", 35), Quiet("Down", 60)],
    ),
    *(
        Scenario(
            name,
            minutes=20,
            pods=watched({0: before, 5: {"live": 0, "stale": 2, "expected": None} | after}),
            firing=[Firing("NoLiveMembers", 7, f"{SHOP} has 0 live members.", SHOP)] * fires,
        )
        for name, before, after, fires in [
            ("a workload is deleted, and a crashed member's Lease stays", TWO, {"lost": 4}, False),
            ("members with no workload stop cleanly", TWO | {"expected": None}, {}, False),
            ("members with no workload crash", TWO | {"expected": None}, {"lost": 4}, True),
        ]
    ),
    Scenario(
        "a new group never starts",
        minutes=20,
        pods=watched({0: None, 10: NOBODY}),
        firing=[
            missing(17, 0, 2),
            Firing("NoLiveMembers", 17, f"{SHOP} has 0 live members.", SHOP),
        ],
    ),
    Scenario(
        "a watched group is scaled to 0, and then taken out of the flags",
        minutes=30,
        pods={"a": {0: run_watching(3), 5: run_watching(0, expected=0), 10: run(3)}},
        quiet=[Quiet("Down", 30)],
    ),
    Scenario(
        "run -A is gone, which is one alert and not one for each group",
        minutes=20,
        pods={"a": watched({0: TWO})["a"] | {5: GONE}, "sidecar": {0: hold(group=SHOP)}},
        firing=[Firing("Down", 10, f"0 instances that count {OWN} are scraped, down from 1.")],
    ),
    Scenario(
        "observe -A is gone",
        minutes=20,
        pods={"a": {0: all_groups() | discovered(3), 5: GONE}, "b": {0: run(3)}},
        firing=[
            Firing(
                "Down",
                10,
                "0 instances that count */* are scraped, down from 1.",
                group=None,
                also=(("lease_group", "*"),),
            )
        ],
    ),
    *(
        Scenario(
            name,
            minutes=20,
            pods={"a": {0: exported}},
            firing=[
                Firing(
                    "Incomplete",
                    10,
                    "Some groups or expected counts in the cluster are not known.",
                    group=None,
                )
            ],
        )
        for name, exported in {
            "the workloads cannot be read": all_groups(workloads=False)
            | discovered(3, expected=None),
            "observe -A has never listed the Leases": all_groups(current=False),
        }.items()
    ),
    Scenario(
        "an outage under -A fires only Blind",
        minutes=20,
        pods={
            "a": {0: all_groups(current=False, workloads=False) | discovered(None, expected=None)}
        },
        firing=[Firing("Blind", 3, f"0 of 1 instances can count {SHOP}.", SHOP)],
        quiet=[Quiet("Incomplete", 20)],
    ),
]

CRASH = "CrashLoopBackOff"


def shop(live: int | None, pods: dict[str, str] | None = None, **counts) -> dict:
    """The counts of a group that expects 2 members, and its missing pods."""
    return {"live": live, "expected": 2, "missing": pods or {}} | counts


def counted(timeline: dict[float, dict], target: str = "a") -> dict[str, Timeline]:
    """`observe -A --pods`, and the counts of the group `shop` at each time."""
    return {target: {t: all_groups() | discovered(**counts) for t, counts in timeline.items()}}


def too_few(minute: float, live: int, pods: str, *, expected=2, until=None) -> Firing:
    firing = missing(minute, live, expected)
    return replace(firing, summary=f"{firing.summary} Missing: {pods}.", until=until)


def nobody(minute: float, pods: str, *, until=None) -> Firing:
    summary = f"{SHOP} has 0 live members. Missing: {pods}."
    return Firing("NoLiveMembers", minute, summary, SHOP, until=until)


def stuck(minute: float, reason: str, *, pod="new", until=None) -> Firing:
    summary = f"{SHOP} has enough live members, but {pod} ({reason}) has been missing"
    summary += " for over 15 minutes."
    return Firing("RolloutStuck", minute, summary, SHOP, also=(("pod", pod),), until=until)


def crash_loop(
    others: int, *, waits: list[float], runs: float, releases=False, reason=CRASH, **counts
) -> dict[float, dict]:
    """From minute 6, the pod `new` waits, starts for 30 s, and is live for `runs` minutes.

    After the last wait, it stays live. If it `releases` its Lease, no loss and no join remain.
    """
    timeline = {0: shop(others + 1, **counts), 4: shop(others + 1, joined=4, **counts)}
    minute, joined = 6, 4
    for wait in waits:
        left = {} if releases else {"stale": 1, "joined": joined, "lost": minute}
        timeline[minute] = shop(others, {"new": reason}, **left, **counts)
        timeline[minute + wait] = shop(others, {"new": "Starting"}, **left, **counts)
        joined = minute + wait + 0.5
        timeline[joined] = shop(others + 1, **left | {"joined": joined}, **counts)
        minute = joined + runs
    return timeline


BAD_IMAGE = {"new": "ImagePullBackOff"}
TWO_PODS = {"web-1": "Unschedulable", "other/web-0": "NodeLost"}
TWO_NAMES = "other/web-0 (NodeLost), web-1 (Unschedulable)"

NAMES = [
    *(
        Scenario(
            f"both alerts name the pods, and end as soon as they are back: {name}",
            minutes=8,
            pods={
                target: counted({0: shop(2), 2: shop(0, TWO_PODS), 7: shop(2)})["a"]
                for target in targets
            },
            firing=[too_few(4, 0, TWO_NAMES, until=6.5), nobody(4, TWO_NAMES, until=6.5)],
            quiet=[Quiet("MembersMissing", 7), Quiet("NoLiveMembers", 7)],
        )
        for name, targets in {"collectors in pods": "ab", "a static target": ["host"]}.items()
    ),
    Scenario(
        "replicas give a pod different reasons, and it is named once",
        minutes=3,
        pods=counted({0: shop(1, {"new": "Starting"})}) | counted({0: shop(1, BAD_IMAGE)}, "b"),
        firing=[too_few(2, 1, "new (ImagePullBackOff)")],
    ),
    Scenario(
        "a pod that crashed once is not named when another is missing",
        minutes=6,
        pods=counted({0: shop(1, {"old": "OOMKilled"}), 1: shop(2), 3: shop(1, BAD_IMAGE)}),
        firing=[too_few(5, 1, "new (ImagePullBackOff)")],
    ),
    Scenario(
        "two live Leases name one pod, and another pod has none",
        minutes=3,
        pods=counted({0: shop(1, {"new": "NoLease"}, doubles=1)})
        | {"old": {0: of_release_0_2(discovered(2, expected=2))}},
        firing=[too_few(2, 1, "new (NoLease)")],
    ),
    Scenario(
        "only release 0.2 counts",
        minutes=3,
        pods={"a": {0: of_release_0_2(discovered(1, expected=2))}},
        firing=[missing(2, 1, 2)],
    ),
    *(
        Scenario(
            f"the expected count becomes absent, and the last pod is missing: {reason}",
            minutes=6,
            pods=counted({0: shop(2), 2: shop(0, {"new": reason}, expected=None)}),
            firing=[nobody(4, f"new ({reason})")] * fires,
        )
        for reason, fires in {"Unschedulable": True, "Terminating": False}.items()
    ),
    Scenario(
        "a group is removed on purpose, and its sidecars cannot release their Leases",
        minutes=6,
        pods=counted(
            {0: shop(2, expected=None), 2: shop(0, expected=None, stale=2, lost=1, stopped=True)}
        ),
        quiet=[Quiet("NoLiveMembers", 6)],
    ),
]

LOOPING = f"new ({CRASH})"

CRASH_LOOPS = [
    *(
        Scenario(
            f"the only pod is in a crash loop, live for {runs} minutes; releases: {releases}",
            minutes=40,
            pods=counted(crash_loop(0, waits=[5] * 6, runs=runs, releases=releases, expected=1)),
            firing=[
                *(too_few(t, 0, LOOPING, expected=1, until=40) for t in (8, 11, 12)),
                *(nobody(t, LOOPING, until=40) for t in (8, 11, 12)),
            ],
        )
        for runs, releases in [(1, False), (3, True)]
    ),
    Scenario(
        "a crash loop begins with short waits, and is fixed at minute 33",
        minutes=42,
        pods=counted(crash_loop(1, waits=[0.5, 0.5, 1.5, 2.5, 5, 2], runs=2.4, reason="OOMKilled")),
        firing=[too_few(16, 1, "new (OOMKilled)", until=37)],
        quiet=[Quiet("MembersMissing", 41)],
    ),
    Scenario(
        "a crash loop whose waits stay at one minute",
        minutes=40,
        pods=counted(crash_loop(1, waits=[1] * 9, runs=3, releases=True)),
        firing=[too_few(17, 1, LOOPING, until=40)],
    ),
    Scenario(
        "a member stops cleanly at each crash and keeps its Lease, so its joins show and no loss",
        minutes=20,
        pods=counted(
            {
                minute: counts | {"lost": None}
                for minute, counts in crash_loop(1, waits=[2.5] * 3, runs=1.5).items()
            }
        ),
        firing=[too_few(8, 1, LOOPING, until=20)],
    ),
    Scenario(
        "a crash loop with no expected count",
        minutes=25,
        pods=counted(crash_loop(0, waits=[5] * 3, runs=3, releases=True, expected=None)),
        firing=[nobody(8, LOOPING, until=25)],
    ),
    Scenario(
        "one crash is back within 2 minutes",
        minutes=12,
        pods=counted(
            {0: shop(1, expected=1), 2: shop(0, {"new": CRASH}, expected=1), 4: shop(1, expected=1)}
        ),
    ),
    Scenario(
        "one crash, and a slow start, end the alert at once",
        minutes=8,
        pods=counted(
            {0: shop(2), 2: shop(1, {"new": CRASH}), 3: shop(1, {"new": "Starting"})} | {6: shop(2)}
        ),
        firing=[too_few(4, 1, "new (Starting)", until=5.5)],
        quiet=[Quiet("MembersMissing", 6)],
    ),
    *(
        Scenario(
            f"the alerts about a crash loop end at once when {name}",
            minutes=6,
            pods=counted({0: shop(0, {"new": CRASH}), 5: after}),
            firing=[too_few(2, 0, LOOPING), nobody(2, LOOPING)],
            quiet=[Quiet("MembersMissing", 5), Quiet("NoLiveMembers", 5)],
        )
        for name, after in {
            "it is scaled to 0": shop(0, expected=0),
            "its workload is deleted": shop(0, expected=None),
            "the view is not current": shop(None),
        }.items()
    ),
]

STUCK = [
    Scenario(
        "a new pod is missing for one reason after another, until the rollout is undone",
        minutes=21,
        pods=counted(
            {0: shop(2), 2: shop(2, {"new": "Unschedulable"}), 8: shop(2, {"new": "Starting"})}
            | {9: shop(2, BAD_IMAGE), 20: shop(2)}
        ),
        firing=[stuck(17, "ImagePullBackOff", until=19.5)],
        quiet=[Quiet("RolloutStuck", 16.5), Quiet("RolloutStuck", 20)],
    ),
    Scenario(
        "a static target with no expected count, and two things are stuck",
        minutes=15,
        pods=counted(
            {0: shop(1, {"new": "Starting", "Deployment/web": "FailedCreate"}, expected=None)},
            "host",
        ),
        firing=[stuck(15, "Starting"), stuck(15, "FailedCreate", pod="Deployment/web")],
    ),
    Scenario(
        "the extra pod of a rollout is in a crash loop, and is live in each run",
        minutes=45,
        pods=counted(crash_loop(2, waits=[5] * 4, runs=3)),
        firing=[stuck(23, CRASH, until=41), stuck(29, CRASH)],
        quiet=[Quiet("RolloutStuck", 42)],
    ),
    Scenario(
        "a rollout that crashes is undone after 13 minutes",
        minutes=22,
        pods=counted({0: shop(2, {"new": CRASH}), 13: shop(2)}),
    ),
    Scenario(
        "a stuck rollout stays through a short outage and a restart, until too few are live",
        minutes=28,
        pods=counted(
            {0: shop(2, BAD_IMAGE), 8: shop(None), 10: shop(2, BAD_IMAGE)}
            | {18: shop(1, BAD_IMAGE | {"old": "Starting"}), 19.5: shop(2, BAD_IMAGE)}
            | {24: shop(1, BAD_IMAGE)}
        ),
        firing=[stuck(15, "ImagePullBackOff", until=25), too_few(26, 1, "new (ImagePullBackOff)")],
        quiet=[Quiet("RolloutStuck", 26.5)],
    ),
    Scenario(
        "a needed pod is missing for long, and one replica sees its return later",
        minutes=20,
        pods=counted({0: shop(1, BAD_IMAGE), 17: shop(2)})
        | counted({0: shop(1, BAD_IMAGE), 17.5: shop(2)}, "b"),
        firing=[too_few(2, 1, "new (ImagePullBackOff)", until=16.5)],
    ),
    Scenario(
        "a needed pod is in a crash loop, and one replica sees each crash later",
        minutes=26,
        pods=counted({0: shop(1, {"new": CRASH}), 17: shop(2), 20: shop(1, {"new": CRASH})})
        | counted({0: shop(1, {"new": CRASH}), 17: shop(2), 20.5: shop(1, {"new": CRASH})}, "b"),
        firing=[too_few(2, 1, LOOPING, until=26)],
    ),
    Scenario(
        "in a slow rollout, some pod is always starting or terminating",
        minutes=30,
        pods=counted(
            {
                t: shop(8, {f"new-{t}": "Starting", f"old-{t}": "Terminating"}, expected=8)
                for t in range(0, 30, 4)
            }
        ),
    ),
    Scenario(
        "in a slow scale-up, some pod is always starting",
        minutes=35,
        pods=counted(
            {0: shop(2)}
            | {
                t: shop(live, {f"web-{live}": "Starting"}, expected=20, joined=t)
                for live, t in enumerate(range(6, 35, 4), start=2)
            }
        ),
    ),
    Scenario(
        "writes are refused, so an observer sees no pod with a live Lease",
        minutes=18,
        pods=counted({0: shop(0, {"a": "NoLease", "b": "NoLease"}, stale=2)})
        | {"sidecar": {0: hold("failing", group=SHOP)}},
        firing=[Firing("Blind", 3, f"0 of 1 instances can count {SHOP}.", SHOP, until=18)],
        values={"absent(pod:lease_identity_missing:timestamp)": 1},
    ),
]

PODS = NAMES + CRASH_LOOPS + STUCK

MET = shop(2, readable=True)
UNMET = MET | {"unmet": 1}
UNREADABLE = shop(2, readable=False)
REFUSED = {"new": "Refused"}


def not_met(minute: float, count: int = 1, *, until=None) -> Firing:
    summary = f"{SHOP} has {count} live member(s) that do not meet its requirements."
    return Firing("RequirementsNotMet", minute, summary, SHOP, until=until)


def unreadable(minute: float, *, until=None) -> Firing:
    summary = f"The requirements of {SHOP} are not readable."
    return Firing("RequirementsUnreadable", minute, summary, SHOP, until=until)


def restarted(counts: dict, *, gap: float) -> dict[str, Timeline]:
    """Two collectors stop at minute 6. `gap` minutes later, a new one knows the record."""
    old = counted({0: counts})["a"] | {6: GONE}
    known = 6 + gap
    new = counted({known - 1: shop(None), known - 0.5: shop(2), known: counts}, "new")
    return {"a": old, "b": old} | new


REQUIREMENTS = [
    Scenario(
        "two old members join, and are stopped",
        minutes=8,
        pods=three(counted({0: MET, 2: MET | {"unmet": 2}, 7: MET})["a"]),
        firing=[not_met(5, 2, until=6.5)],
        quiet=[Quiet("RequirementsNotMet", 4.5), Quiet("RequirementsNotMet", 7)],
    ),
    Scenario(
        "a record is not readable, and is repaired",
        minutes=7,
        pods=three(counted({0: MET, 2: UNREADABLE, 6: MET})["a"]),
        firing=[unreadable(4, until=5.5)],
        quiet=[Quiet("RequirementsUnreadable", 3.5), Quiet("RequirementsUnreadable", 6)],
    ),
    *(
        Scenario(
            f"{firing.alert} stays while the collectors restart, with a gap of {gap} minutes",
            minutes=14,
            pods=restarted(counts, gap=gap),
            firing=[firing],
        )
        for counts, firing in [(UNMET, not_met(3, until=14)), (UNREADABLE, unreadable(2, until=14))]
        for gap in (0, 4)
    ),
    *(
        Scenario(
            f"{firing.alert} ends 5 minutes after the record is deleted",
            minutes=10,
            pods=counted({0: counts, 4: shop(2)}),
            firing=[firing],
            quiet=[Quiet(firing.alert, 9)],
        )
        for counts, firing in [(UNMET, not_met(3, until=8)), (UNREADABLE, unreadable(2, until=8))]
    ),
    *(
        Scenario(name, minutes=10, pods=counted({0: MET, 2: counts, 2.5: shop(2)}))
        for name, counts in {
            "a refused member is seen once, and then the records are not known": UNMET,
            "a record that is not readable is deleted at once": UNREADABLE,
        }.items()
    ),
    Scenario(
        "only the newer of two collectors can read the record",
        minutes=8,
        pods=counted({0: UNREADABLE}) | counted({0: MET}, "b"),
    ),
    Scenario(
        "writes are refused, so an observer sees an old member as stale",
        minutes=9,
        pods=counted({0: UNMET, 4: shop(0, stale=2, readable=True), 6: UNMET})
        | {"sidecar": {0: hold(group=SHOP), 4: hold("failing", group=SHOP), 6: hold(group=SHOP)}},
        firing=[not_met(3, until=9)],
    ),
    Scenario(
        "a rollback is refused, and three scrapes in four see the refused member's Lease",
        minutes=20,
        pods=counted(
            {
                t: shop(3, readable=True, unmet=1) if t % 4 else shop(2, REFUSED, readable=True)
                for t in range(21)
            }
        ),
        firing=[stuck(16, "Refused", until=20)],
        quiet=[Quiet("RequirementsNotMet", 20)],
    ),
    Scenario(
        "the only pod is refused again and again, and its short joins are not progress",
        minutes=20,
        pods=counted(
            {0: shop(1, expected=1, readable=True)}
            | {t: shop(0, REFUSED, expected=1, readable=True, joined=None) for t in (2, 7, 12.5)}
            | {6: shop(0, {"new": "Starting"}, expected=1, readable=True, joined=None)}
            | {12: shop(1, expected=1, readable=True, unmet=1, joined=12)}
        ),
        firing=[
            *(too_few(t, 0, "new (Refused)", expected=1, until=20) for t in (4, 12)),
            *(nobody(t, "new (Refused)", until=20) for t in (4, 12)),
        ],
    ),
]

OWNED = shop(2, unowned=0)


def unowned_since(minute: float) -> dict:
    return shop(2, unowned=rising(60, since=minute))


def unowned(minute: float, time: str, *, until=None) -> Firing:
    summary = f"Some keys of {SHOP} have had no owner for {time}."
    return Firing("KeysUnowned", minute, summary, SHOP, until=until)


def taking_keys(timeline: dict[float, Value]) -> Timeline:
    """A member of the group `shop`, and for how long some keys have had no owner at each time."""
    return {t: key_taker(2, group=SHOP, expected=2, unowned=each) for t, each in timeline.items()}


KEYS = [
    Scenario(
        "the roster is not readable, and is deleted",
        minutes=8,
        pods=three(counted({0: OWNED, 2: unowned_since(2), 7: OWNED})["a"]),
        firing=[unowned(5.5, "3m 30s", until=6.5)],
        quiet=[Quiet("KeysUnowned", 5), Quiet("KeysUnowned", 7)],
    ),
    Scenario(
        "the roster is forbidden, and one of the members has just restarted",
        minutes=9,
        pods={
            "a": taking_keys({0: rising(60, since=0)}),
            "b": taking_keys({0: rising(60, since=0), 3: rising(60, since=3)}),
        },
        firing=[unowned(3.5, "3m 30s", until=9)],
    ),
    Scenario(
        "KeysUnowned stays while the collectors restart",
        minutes=14,
        pods=restarted(unowned_since(0), gap=4),
        firing=[unowned(3.5, "3m 30s", until=14)],
    ),
    Scenario(
        "KeysUnowned ends 5 minutes after the members stop taking keys",
        minutes=11,
        pods=counted({0: unowned_since(0), 5: shop(2)}),
        firing=[unowned(3.5, "3m 30s", until=9)],
        quiet=[Quiet("KeysUnowned", 10)],
    ),
    *(
        Scenario(
            f"keys have no owner for a short time in {name}",
            minutes=12,
            pods=counted({0: shop(2)}) | {"sidecar": taking_keys(timeline)},
            quiet=[Quiet("KeysUnowned", 12)],
        )
        for name, timeline in {
            "a first start": {2: 25, 2.5: 0},
            "a first start with an interval of a minute": {2: rising(60, since=2), 5: 0},
            "a crash": {0: 0, 2: 5, 2.5: 0},
            "a rolling restart, and each scrape sees a handover": {0: 0, 2: 0.3},
            "an upgrade from 0.2, and each scrape sees the longest wait": {2: 45},
        }.items()
    ),
    Scenario(
        "keys have no owner at one scrape, and then that is not known",
        minutes=10,
        pods=counted({0: OWNED, 2: shop(2, unowned=90), 2.5: shop(2)}),
    ),
    Scenario(
        "writes are refused, so keys have no owner, but only Blind fires",
        minutes=10,
        pods=counted({0: OWNED, 2: unowned_since(2) | {"on_time": 0}})
        | {"sidecar": {0: hold(group=SHOP), 2: hold("failing", group=SHOP)}},
        firing=[Firing("Blind", 5, f"0 of 1 instances can count {SHOP}.", SHOP)],
        quiet=[Quiet("KeysUnowned", 10)],
    ),
]

MEMBERS = [
    Scenario(
        "a member crashes at minute 5, and is replaced at minute 15",
        minutes=30,
        pods={
            "a": {0: run(3), 5.5: run(3, on_time=2), 6: run(2, stale=1), 15: run(3, stale=1)},
            "b": {0: run(3), 5: UNREACHABLE, 14: GONE},
        },
        # 1.5 minutes short of the promised five, which leaves room for a slower scrape.
        firing=[Firing("MembersMissing", 8.5, f"{OWN} has 2 live of 3 expected members.")],
        quiet=[Quiet("MembersMissing", 15)],
        values={COUNT_SLO: 1 - 18 / 61, FRESHNESS_SLO: 1 - 19 / 3 / 61},
    ),
    Scenario(
        "a crashed member is back within 2 minutes",
        minutes=80,
        pods=three({0: run(3), 5: run(2, stale=1), 6.5: run(3, stale=1)}),
        quiet=[Quiet("MembersMissing", 6), Quiet("FreshnessSLOMissed", 80)],
        values={"group:lease_identity_freshness_sli:ratio": 1},
    ),
    Scenario(
        "a forgotten copy",
        minutes=30,
        pods=three({0: run(3), 12: run(4)}),
        firing=[
            Firing("MembersUnexpected", 27, f"{OWN} has 4 live members, more than the 3 expected.")
        ],
    ),
    Scenario(
        "a watched group of sidecars dies, and the watchers' own group is healthy",
        minutes=15,
        pods=three({0: run_watching(2, expected=2), 5: run_watching(0, stale=2, expected=2)})
        | {"sidecar": {0: hold(group=SHOP), 4: GONE}},
        firing=[
            Firing("NoLiveMembers", 7, f"{SHOP} has 0 live members.", SHOP),
            Firing("MembersMissing", 7, f"{SHOP} has 0 live of 2 expected members.", SHOP),
        ],
    ),
    Scenario(
        "every sidecar's probe fails, and no count is expected",
        minutes=15,
        pods={
            "observer": {0: observe(1, expected=None), 5: observe(0, stale=1, expected=None)},
            "sidecar": {0: hold(), 4: hold("paused")},
        },
        firing=[Firing("NoLiveMembers", 7, f"{OWN} has 0 live members.")],
    ),
    Scenario(
        "a group is meant to be empty",
        minutes=15,
        pods={"observer": {0: observe(0, expected=0)}},
        quiet=[Quiet("NoLiveMembers", 15)],
        values={COUNT_SLO: 1, f"absent({FRESHNESS_SLO})": 1},
    ),
    Scenario(
        "two groups share a name, and one has too many members and the other too few",
        minutes=10,
        pods=three({0: run(4, expected=3)})
        | {"observer": {0: observe(1, group=APISERVERS, stale=1, expected=2)}},
        firing=[
            Firing(
                "MembersMissing", 2, f"{APISERVERS} has 1 live of 2 expected members.", APISERVERS
            )
        ],
    ),
    Scenario(
        "one replica of three cannot list",
        minutes=30,
        pods=three({0: run(3)}) | {"c": {0: run(3), 5: run_not_current("holding")}},
        quiet=[Quiet("Blind", 30), Quiet("MembersMissing", 30)],
        values={COUNT_SLO: 1, FRESHNESS_SLO: 1},
    ),
    Scenario(
        "one replica of three is cut off from the API",
        minutes=15,
        pods=three({0: run(3), 6: run(2, stale=1)})
        | {"c": {0: run(3), 5: run_not_current(failures=FAILING)}},
        firing=[
            Firing("MembersMissing", 8, f"{OWN} has 2 live of 3 expected members."),
            Firing(
                "RenewalFailing",
                10,
                f"c cannot renew its Lease in {OWN}: 60 failures in 5 minutes.",
                pod="c",
            ),
        ],
    ),
]

OUTAGES = [
    Scenario(
        "the API is down for two hours",
        minutes=150,
        pods=three({0: run(3), 5: run_not_current(failures=FAILING), 125: run(3)}),
        firing=[Firing("Blind", 8, f"0 of 3 instances can count {OWN}.")],
        quiet=[Quiet("RenewalFailing", 60), Quiet("Blind", 125)],
        values={COUNT_SLO: 1, FRESHNESS_SLO: 1},
    ),
    Scenario(
        "writes are refused, and observers report that everyone is stale",
        minutes=30,
        pods=three({0: run(3), 5: run_not_current(failures=FAILING), 25: run(3)})
        | {
            pod: {
                0: observe(3, group=group),
                5.5: observe(0, stale=3, group=group),
                25: observe(3, group=group),
            }
            for pod, group in [("beside-run", OWN), ("no-holder-scraped", "web/front")]
        },
        firing=[
            Firing("Blind", 9, f"0 of 4 instances can count {OWN}."),
            Firing("Blind", 9, "0 of 1 instances can count web/front.", "web/front"),
        ],
        quiet=[Quiet("NoLiveMembers", 20)],
        values={f"min({COUNT_SLO})": 1, f"min({FRESHNESS_SLO})": 1},
    ),
    Scenario(
        "writes are refused in one namespace only",
        minutes=15,
        pods=three({0: run(3)})
        | {
            "sidecar": {
                0: hold(group="web/front"),
                5: hold("failing", group="web/front", failures=FAILING),
            },
            "observer": {
                0: observe(3, group="web/front"),
                5.5: observe(0, stale=3, group="web/front"),
            },
        },
        firing=[Firing("Blind", 9, "0 of 1 instances can count web/front.", "web/front")],
    ),
    Scenario(
        "writes are refused in one namespace, and a group in another really dies",
        minutes=15,
        pods=three({0: run(3), 5: run_not_current(failures=FAILING)})
        | {
            "witness": {0: hold(group="shop/back")},
            "observer": {5: observe(0, stale=3, group="web/front", expected=None)},
        },
        firing=[
            Firing("Blind", 9, f"0 of 3 instances can count {OWN}."),
            Firing("NoLiveMembers", 9, "web/front has 0 live members.", "web/front"),
        ],
    ),
    Scenario(
        "writes are refused, and only the real apiservers are observed",
        minutes=15,
        pods={
            "observer": {0: observe(3, group=APISERVERS), 5: observe(0, stale=3, group=APISERVERS)}
        },
        firing=[Firing("Blind", 8, f"0 of 1 instances can count {APISERVERS}.", APISERVERS)],
        values={COUNT_SLO: 1, FRESHNESS_SLO: 1},
    ),
    Scenario(
        "a group is too large to count",
        minutes=40,
        pods=three(
            {
                0: run_watching(3, expired=40_000, overdue=9000),
                5: run(3, expected=None) | view(None, group=SHOP) | collector(group=SHOP),
            }
        ),
        firing=[Firing("Blind", 8, f"0 of 3 instances can count {SHOP}.", SHOP)],
    ),
    Scenario(
        "one group's instances are gone, and another's are scraped",
        minutes=20,
        pods=three({0: run(3), 5: UNREACHABLE, 7: GONE})
        | {"observer": {0: observe(3, group=APISERVERS)}, "sidecar": {0: hold()}},
        firing=[Firing("Down", 10, f"0 instances that count {OWN} are scraped, down from 3.")],
    ),
    Scenario(
        "nothing was ever scraped",
        minutes=10,
        pods={"a": {0: UNREACHABLE}},
        firing=[
            Firing(
                "Down",
                5,
                "0 instances of job lease-identity are scraped.",
                group=None,
            )
        ],
    ),
    Scenario(
        "every instance is gone, which is one alert",
        minutes=20,
        pods=three({0: run(3), 5: GONE}),
        firing=[Firing("Down", 10, f"0 instances that count {OWN} are scraped, down from 3.")],
    ),
]


def lost(minute: float, count: int) -> Firing:
    summary = f"Running members of {OWN} lost {count} Lease(s) in 15 minutes."
    return Firing("LeaseLost", minute, summary)


HOLDERS = [
    Scenario(
        "a sidecar never gets its Lease, and another fails now and then",
        minutes=15,
        pods={
            "a": {5: hold("failing", failures=FAILING)},
            "b": {5: hold(failures=FAILING), 7: hold("failing", failures=FAILING)}
            | {8: hold(failures=FAILING)},
        },
        firing=[
            Firing(
                "RenewalFailing",
                10,
                f"a cannot renew its Lease in {OWN}: 60 failures in 5 minutes.",
                pod="a",
            )
        ],
    ),
    Scenario(
        "two processes keep one stable id",
        minutes=15,
        pods={"a": {0: hold(), 5: hold("displaced")}, "b": {5: hold()}},
        firing=[
            Firing(
                "NameConflict",
                10,
                f"a has been displaced from its Lease in {OWN} for over 5 minutes.",
                pod="a",
            )
        ],
    ),
    Scenario(
        "somebody deletes three Leases, and later a container restarts",
        minutes=50,
        pods=three({0: hold(), 20: hold(recreations=1)})
        | {"c": {0: hold(), 20: hold(recreations=1), 40: hold()}},
        firing=[lost(20, 3)],
        quiet=[Quiet("LeaseLost", 36), Quiet("LeaseLost", 41)],
    ),
    Scenario(
        "a Lease is lost before the first scrape, and again after a restart",
        minutes=40,
        pods={"a": {0: hold(recreations=2), 20: hold(), 25: hold(recreations=1)}},
        firing=[lost(0, 2), lost(25, 1)],
        quiet=[Quiet("LeaseLost", 24)],
    ),
    Scenario(
        "a holder is unreachable twice, and the second time is collected",
        minutes=120,
        pods={
            "a": {0: hold(recreations=1), 20: UNREACHABLE, 40: hold(recreations=1)}
            | {45: UNREACHABLE, 115: hold(recreations=2)},
            "b": {0: hold()},
        },
        firing=[lost(0, 1), lost(115, 1)],
        quiet=[Quiet("LeaseLost", 41)],
    ),
    Scenario(
        "clocks are off either way, or only briefly",
        minutes=20,
        pods={
            "ahead": {0: hold(clock=90.4)},
            "behind": {0: hold(clock=-30)},
            "corrected": {0: hold(clock=600), 8: hold(clock=1)},
        },
        firing=[
            Firing(
                "ClockSkew",
                10,
                f"The clock of {pod} in {OWN} is {offset} s from the API server's.",
                pod=pod,
            )
            for pod, offset in [("ahead", "+90"), ("behind", "-30")]
        ],
        quiet=[Quiet("ClockSkew", 7)],
    ),
]

OVERDUE = {"expired": 1, "overdue": rising(60, since=0)}

COLLECTION = [
    Scenario(
        "an expired Lease stays, with one replica of two in dry-run",
        minutes=30,
        pods={"a": {0: run(3, **OVERDUE)}, "b": {0: run(3, **OVERDUE) | collector(dry_run=1)}},
        firing=[
            Firing(
                "CollectionStuck", 21, f"A Lease of {OWN} expired 21m 0s ago and is still there."
            )
        ],
    ),
    Scenario(
        "a Lease found long expired is collected a minute after start",
        minutes=30,
        pods=three({0: run(3, expired=1, overdue=86400), 1.5: run(3)}),
        quiet=[Quiet("CollectionStuck", 1)],
    ),
    Scenario(
        "--gc dry-run, across a restart",
        minutes=60,
        pods={
            "a": {0: run(3, **OVERDUE), 1.5: run(3, **OVERDUE) | collector(dry_run=1)}
            | {30: run(3, **OVERDUE), 31.5: run(3, **OVERDUE) | collector(dry_run=1)}
        },
    ),
    Scenario(
        "--gc off",
        minutes=30,
        pods=three({0: run(3, **OVERDUE) | collector(active=False)}),
    ),
    Scenario(
        "a crashed apiserver's Lease waits for upstream's collector",
        minutes=60,
        pods=three({0: run(3)}) | {"observer": {0: observe(3, group=APISERVERS, **OVERDUE)}},
    ),
]

SLOS = [
    Scenario(
        "the count is wrong for one minute in three",
        minutes=300,
        pods={"observer": {n: observe(3 if n % 3 else 4) for n in range(301)}},
        firing=[
            Firing(
                "CountSLOMissed",
                299.5,
                f"{OWN} had its expected count for 66.67% of the last day; the target is 95%.",
            )
        ],
        quiet=[Quiet("CountSLOMissed", 200)],
        values={FRESHNESS_SLO: 1},
    ),
    Scenario(
        "everyone is live, and two of three are late, until the group is removed",
        minutes=140,
        pods={
            "observer": {0: observe(3, on_time=1), 137: GONE},
        },
        firing=[
            Firing(
                "FreshnessSLOMissed",
                135,
                f"The Leases of {OWN} were on time for 33.33% of the last day; the target is 95%.",
            )
        ],
        quiet=[Quiet("FreshnessSLOMissed", 100), Quiet("FreshnessSLOMissed", 138)],
        values={COUNT_SLO: 1},
    ),
]

INSTALL = sources.INSTALL_NAMESPACE
WEB = "shop/web"
OBSERVER_CLOCK = {"lease_identity_clock_offset_seconds{}": 9}
IN_ONE_NAMESPACE = {
    f'lease_identity_all_groups_current{{lease_namespace="{namespace}"}}': 0
    for namespace in ("shop", INSTALL)
}


def holder_alerts(pod: str, namespace: str) -> list[Firing]:
    summaries = {
        ("RenewalFailing", 10): f"{pod} cannot renew its Lease in {WEB}: 60 failures in 5 minutes.",
        ("ClockSkew", 15): f"The clock of {pod} in {WEB} is +9 s from the API server's.",
        (
            "NameConflict",
            20,
        ): f"{pod} has been displaced from its Lease in {WEB} for over 5 minutes.",
    }
    return [Firing(*when, text, WEB, pod, namespace=namespace) for when, text in summaries.items()]


def all_groups_alerts(namespace: str) -> list[Firing]:
    """`namespace` is empty for -A."""
    labels = (("lease_namespace", namespace),) if namespace else ()
    unknown = f"Some groups or expected counts in {namespace or 'the cluster'} are not known."
    down = f"0 instances that count {namespace or '*'}/* are scraped, down from 1."
    return [
        Firing("Incomplete", 10, unknown, group=None, also=labels),
        Firing("Down", 16, down, group=None, also=(*labels, ("lease_group", "*"))),
    ]


TROUBLED = {
    5: hold("failing", group=WEB, failures=FAILING, clock=9),
    15: hold("displaced", group=WEB, clock=9),
}

NAMESPACES = [
    Scenario(
        "a holder's alerts go to its pod's namespace, or else to its Lease's",
        minutes=20,
        pods={"platform/a": {0: run(3)}, "pods/sidecar": TROUBLED, "static": TROUBLED},
        firing=holder_alerts("sidecar", "pods") + holder_alerts("static", "shop"),
    ),
    Scenario(
        "a target gains the label namespace, and its old series are still there",
        minutes=20,
        pods={"a": TROUBLED, "shop/a": TROUBLED},
        firing=holder_alerts("a", "shop"),
    ),
    Scenario(
        "the clock of observe -A goes to its pod's namespace, or else to that of the install",
        minutes=10,
        pods={pod: {0: all_groups() | OBSERVER_CLOCK} for pod in ("platform/a", "b")},
        firing=[
            Firing(
                "ClockSkew",
                10,
                f"The clock of {pod} is +9 s from the API server's.",
                group=None,
                pod=pod,
                namespace=namespace,
            )
            for pod, namespace in [("a", "platform"), ("b", INSTALL)]
        ],
    ),
    Scenario(
        "-A and --all-groups are incomplete, and then gone",
        minutes=20,
        pods={
            "platform/a": {0: all_groups(current=False), 11: GONE},
            "platform/b": {0: IN_ONE_NAMESPACE, 11: GONE},
        },
        firing=[*all_groups_alerts(""), *all_groups_alerts("shop"), *all_groups_alerts(INSTALL)],
    ),
    Scenario(
        "one team's instances are gone, which does not hide that the job is absent later",
        minutes=20,
        pods={"shop/a": {0: observe(3, group=WEB), 2: GONE}, "b": {0: hold(), 10: GONE}},
        firing=[
            Firing("Down", 7, f"0 instances that count {WEB} are scraped, down from 1.", WEB),
            Firing("Down", 15, f"0 instances that count {WEB} are scraped, down from 1.", WEB),
            Firing("Down", 15, "0 instances of job lease-identity are scraped.", group=None),
        ],
    ),
    Scenario(
        "a sidecar that is up does not hide that the job is absent",
        minutes=10,
        pods={"shop/sidecar": {0: hold(group=WEB)}},
        firing=[Firing("Down", 5, "0 instances of job lease-identity are scraped.", group=None)],
    ),
]

STATIC = [
    *(ROLLOUTS + SCALING + ALL_GROUPS + PODS + REQUIREMENTS + KEYS),
    *(MEMBERS + OUTAGES + HOLDERS + COLLECTION + SLOS),
]


def shortest_that_fires(alert: str) -> Scenario:
    firing_it = [each for each in STATIC if alert in {PREFIX + f.alert for f in each.firing}]
    return min(firing_it, key=lambda each: each.minutes)


def in_the_platform_namespace(alert: str) -> Scenario:
    """A scenario that fires this alert, with targets in another namespace than any Lease."""
    scenario = shortest_that_fires(alert)
    return replace(
        scenario,
        name=f"the namespace of {alert}",
        pods={f"platform/{pod}": timeline for pod, timeline in scenario.pods.items()},
        firing=[replace(f, namespace="platform") if f.pod else f for f in scenario.firing],
    )


SCENARIOS = STATIC + NAMESPACES + [in_the_platform_namespace(alert) for alert in sources.alerts()]

TENANT = "tenant"
# What the same rules record in another namespace, whose instances count the same group.
OTHER_TENANT = {f"group:{series(name, SHOP)}": 2 for name in ("expected:min", "expected:max")}


def of_one_tenant(scenario: Scenario) -> Scenario:
    """The Operator also sets the namespace of each target."""
    pods = {f"{TENANT}/{pod}": timeline for pod, timeline in scenario.pods.items()}
    return replace(
        scenario,
        pods=pods | {"other/a": {0: OTHER_TENANT | observe(None)}} if scenario in NAMES else pods,
        firing=[replace(firing, namespace=TENANT) for firing in scenario.firing],
    )


# Every alert, and the short scenarios, which are fast. Those about outages also check both SLIs.
ENFORCED = {
    scenario.name: of_one_tenant(scenario)
    for scenario in [
        *map(shortest_that_fires, sources.alerts()),
        *(each for each in STATIC if each.minutes <= 20),
        *(each for each in OUTAGES + STUCK if each.minutes <= 30),
    ]
}


def test_the_rule_file_is_valid():
    promtool("check", "rules", "--lint-fatal", sources.RULES)


@pytest.mark.parametrize("scenario", SCENARIOS, ids=lambda scenario: scenario.name)
def test_scenario(scenario, tmp_path):
    scenario.check(tmp_path)


@pytest.mark.parametrize("name", ENFORCED)
def test_scenario_with_an_enforced_namespace(name, tmp_path):
    rules = tmp_path / "rules.yaml"
    rules.write_text(json.dumps(enforced(sources.rule_file(), TENANT)))
    ENFORCED[name].check(tmp_path, rules)


def test_each_alert_is_shown_firing_and_quiet():
    firing = {PREFIX + check.alert for scenario in SCENARIOS for check in scenario.firing}
    quiet = {PREFIX + check.alert for scenario in SCENARIOS for check in scenario.quiet}
    assert firing == quiet == set(sources.alerts())
