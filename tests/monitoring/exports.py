"""What each command exports, for the rules' unit tests.

test_exported.py checks that it is right.
"""

from collections.abc import Callable

# A value is a number, or a function of the minute.
Value = float | Callable[[float], float]
Series = dict[str, Value]

OWN = "kube-apiserver-lease/kube-apiserver"
SHOP = "kube-apiserver-lease/shop"
APISERVERS = "kube-system/kube-apiserver"

MISSING_REASONS = (
    *("NodeLost", "Evicted", "Terminating", "Unschedulable", "ImagePullBackOff"),
    *("CreateContainerError", "Refused", "OOMKilled", "CrashLoopBackOff", "Starting"),
    *("NoLease", "FailedCreate"),
)

GONE: Series = {}
UNREACHABLE: Series = {"up{}": 0}


def series(name: str, group: str, **labels: str) -> str:
    namespace, _, group_name = group.partition("/")
    labels = {"lease_namespace": namespace, "lease_group": group_name, **labels}
    pairs = ",".join(f'{key}="{value}"' for key, value in sorted(labels.items()))
    return f"lease_identity_{name}{{{pairs}}}"


def hold(
    state: str = "holding",
    *,
    group: str = OWN,
    failures: Value = 0,
    recreations: Value = 0,
    clock: Value = 0.5,
) -> Series:
    states = ("starting", "holding", "failing", "paused", "displaced")
    return {
        "up{}": 1,
        **{series("holder_state", group, state=each): int(each == state) for each in states},
        series("renewals_total", group, result="failure"): failures,
        series("recreations_total", group): recreations,
        series("clock_offset_seconds", group): clock,
    }


def view(
    live: int | None,
    *,
    group: str = OWN,
    expected: int | None = 3,
    most: int | None = None,
    versions: int = 0,
    joined: Value | None = 0,
    lost: Value | None = None,
    stale: int = 0,
    expired: int = 0,
    on_time: int | None = None,
    overdue: Value = 0,
    doubles: int = 0,
    missing: dict[str, str] | None = None,
    readable: bool | None = None,
    unmet: int = 0,
    unowned: Value | None = None,
) -> Series:
    """`live` is None if the view is not current. `joined` and `lost` are times.

    `doubles` are further live Leases in the pods of the live members.
    `missing` has the reason of each missing pod, and is None if the pods are not known.
    `readable` is None if the group has no record of requirements, or the records are not known.
    `unowned` is the time for which some keys have had no owner, and None if nobody takes keys.
    """
    exported: Series = {"up{}": 1, series("view_current", group): int(live is not None)}
    if expected is not None:
        exported[series("expected_members", group)] = expected
        exported[series("expected_members_max", group)] = most or expected
    if readable is not None:
        exported[series("requirements_readable", group)] = int(readable)
    if live is not None:
        counts = {"live": live + doubles, "stale": stale, "expired": expired, "invalid": 0}
        exported |= {series("leases", group, state=state): n for state, n in counts.items()}
        exported[series("live_members", group)] = live
        exported[series("on_time_leases", group)] = live if on_time is None else on_time
        exported[series("max_overdue_seconds", group)] = overdue
        exported[series("versions", group)] = versions
        for name, time in (("join", joined), ("loss", lost)):
            if time is not None:
                exported[series(f"last_{name}_timestamp_seconds", group)] = time
        if readable:
            exported[series("unmet_members", group)] = unmet
        if unowned is not None:
            exported[series("unowned_keys_seconds", group)] = unowned
        if missing is not None:
            exported |= _missing_pods(missing, group)
    return exported


def _missing_pods(missing: dict[str, str], group: str) -> Series:
    reasons = list(missing.values())
    named = list(missing.items())[:5]
    counts = {series("missing_pods", group, reason=r): reasons.count(r) for r in MISSING_REASONS}
    return counts | {series("missing_pod_info", group, pod=pod, reason=r): 1 for pod, r in named}


def of_release_0_2(exported: Series) -> Series:
    return {name: value for name, value in exported.items() if "_live_members{" not in name}


def collector(*, group: str = OWN, active: bool = True, dry_run: int = 0) -> Series:
    return {
        series("gc_active", group): int(active),
        series("gc_deletions_total", group, result="dry_run"): dry_run,
    }


def observe(live: int | None, *, group: str = OWN, **counts) -> Series:
    return view(live, group=group, **counts) | {series("clock_offset_seconds", group): 0.5}


def run(live: int, **counts) -> Series:
    """A `run` whose own renewals succeed."""
    return hold() | view(live, **counts) | collector()


def run_watching(live: int, **counts) -> Series:
    """One of three `run --watch-group shop`; `live` is the shop's count."""
    return (
        run(3, expected=None)
        | view(live, group=SHOP, **{"joined": None} | counts)
        | collector(group=SHOP)
    )


def key_taker(live: int, *, group: str = OWN, unowned: Value = 0, **counts) -> Series:
    """`group.metrics()` of a member that takes keys."""
    counters = "unowned_keys_seconds_total", "key_handovers_total", "lost_claims_total"
    return (
        hold(group=group)
        | view(live, group=group, unowned=unowned, **counts)
        | {series(name, group): 0 for name in counters}
        | {series("claims", group, state=state): 0 for state in ("held", "wanted")}
    )


def all_groups(*, current: bool = True, workloads: bool = True) -> Series:
    """What -A adds to the series of its groups."""
    flags = {"all_groups_current": current, "workloads_current": workloads}
    return {"up{}": 1} | {f"lease_identity_{name}{{}}": int(on) for name, on in flags.items()}


def discovered(live: int | None, *, group: str = SHOP, stopped: bool = False, **counts) -> Series:
    flags = ("discovered", "stopped") if stopped else ("discovered",)
    return view(live, group=group, **counts) | {series(flag, group): 1 for flag in flags}


def run_not_current(state: str = "failing", *, expected: int | None = 3, **holder) -> Series:
    return hold(state, **holder) | view(None, expected=expected) | collector(active=False)


def rising(per_minute: float, *, since: float) -> Value:
    return lambda minute: (minute - since) * per_minute
