"""The requests of the shipped `run`, at the default interval, in a quiet cluster."""

import time
from collections import Counter

from benchmarks import rig
from benchmarks.rig import Row
from lease_identity.local import ControlPlane
from tests.support.audit import read_audit_log
from tests.support.plane import HARNESS_USER
from tests.support.workloads import Workload

SECONDS = 720
GOAL = 15_000


def measure(_: ControlPlane) -> list[Row]:
    users = {HARNESS_USER: ["system:masters"], "measured": ["system:masters"]}
    plane = ControlPlane(users=users, audit_policy=[{"level": "Metadata", "users": ["measured"]}])
    flags = {"pods": True, "expected": "auto", "renew_interval": None, "lease_duration": None}
    with plane, rig.namespace(plane) as (api, launcher):
        Workload(api, "kube-apiserver", 3)
        for _replica in range(2):
            launcher.start(**flags)
        instance = launcher.start(kubeconfig=plane.kubeconfig_for_user("measured"), **flags)
        instance.wait_ready()
        time.sleep(30)
        before, known = len(read_audit_log(plane.audit_log)), 0
        for _second in range(SECONDS):
            text = instance.get("/metrics")[1]
            known += "expected_members{" in text and "missing_pods{" in text
            time.sleep(1 - time.monotonic() % 1)
        requests = Counter(
            f"{e.verb} {e.resource}" for e in read_audit_log(plane.audit_log)[before:]
        )
    per_day = {name: round(count * 86400 / SECONDS) for name, count in sorted(requests.items())}
    total = sum(per_day.values())
    return [
        Row("Requests a day", f"{total:,}", f"{GOAL:,}", total <= GOAL),
        *(Row(f"  {name}", f"{count:,}") for name, count in per_day.items()),
        Row(
            "Scrapes with pods and an expected count",
            f"{known} of {SECONDS}",
            "all",
            known == SECONDS,
        ),
    ]
