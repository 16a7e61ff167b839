"""Deleting 2,000 expired Leases: upstream's collector, a bare loop, one `run`, and three."""

import time
from statistics import median

from benchmarks import rig
from benchmarks.rig import Row
from lease_identity.local import ControlPlane
from tests.support.api import AdminApi

LEASES = 2000
ROUNDS = 3


def measure(plane: ControlPlane) -> list[Row]:
    rounds = [(_upstream(plane), bare_rate(plane), run_rate(plane, 1)[0]) for _ in range(ROUNDS)]
    upstream, bare, ours = (median(rates) for rates in zip(*rounds, strict=True))
    to_upstream = median(our / their for their, _, our in rounds)
    to_bare = median(our / limit for _, limit, our in rounds)
    requests = median(run_rate(plane, 3)[1] for _ in range(ROUNDS))
    return [
        Row(
            f"Deleting {LEASES:,} Leases, against upstream's collector",
            f"{to_upstream:.2f}x ({ours:.0f}/s, {upstream:.0f}/s)",
            "2x",
            to_upstream >= 2,
        ),
        Row(
            "The same, against a bare loop",
            f"{to_bare:.0%} (of {bare:.0f}/s)",
            "90%",
            to_bare >= 0.9,
        ),
        Row("DELETEs per Lease, 3 collectors", f"{requests:.2f}", "1.15", requests <= 1.15),
    ]


def _upstream(plane: ControlPlane) -> float:
    api = AdminApi(plane, "kube-system")
    label = {"apiserver.kubernetes.io/identity": "kube-apiserver"}
    rig.seed(api, LEASES, age=rig.LONG_AGO, group=None, labels=label)
    earlier = len(rig.audited(api, "delete"))
    plane.stop_apiserver()
    plane.start_apiserver()  # It collects at start.
    wait_for_at_most(api, 1)
    return _rate(rig.audited(api, "delete")[earlier:])


def bare_rate(plane: ControlPlane, count: int = LEASES) -> float:
    with rig.namespace(plane) as (api, _):
        leases = [lease["metadata"] for lease in rig.seed(api, count, age=rig.LONG_AGO)]
        requests = (
            (
                "DELETE",
                f"{api.leases_path}/{lease['name']}",
                {"preconditions": {key: lease[key] for key in ("uid", "resourceVersion")}},
            )
            for lease in leases
        )
        rig.send_all(plane, requests)
        return _rate(rig.audited(api, "delete"), count)


def run_rate(plane: ControlPlane, collectors: int, prefix: rig.Prefix = ()) -> tuple[float, float]:
    """The rate, and the requests per Lease."""
    with rig.namespace(plane) as (api, launcher):
        rig.seed(api, LEASES, age=rig.LONG_AGO)
        instances = [launcher.start(renew_interval="1s", prefix=prefix) for _ in range(collectors)]
        wait_for_at_most(api, collectors, after=6)
        for instance in instances:
            assert instance.metric("gc_deletions_total", result="deleted"), "one took no part"
        deletions = rig.audited(api, "delete")
        return _rate(deletions), len(deletions) / LEASES


def wait_for_at_most(api: AdminApi, count: int, after: float = 0, timeout: float = 300) -> None:
    """Sends few and small requests, because it shares the cores with what is being measured."""
    time.sleep(after)
    deadline = time.monotonic() + timeout
    while len(api.call("GET", f"{api.leases_path}?limit={count + 1}")["items"]) > count:
        assert time.monotonic() < deadline, "the Leases were not collected"
        time.sleep(1)
    time.sleep(0.2)  # The audit log follows the replies.


def _rate(deletions: list[rig.AuditEvent], count: int = LEASES) -> float:
    deleted = [each for each in deletions if each.status == 200]
    assert len(deleted) == count, f"{len(deleted)} deletions"
    return (count - 1) / rig.span_seconds(deleted)
