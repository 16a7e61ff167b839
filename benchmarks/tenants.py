"""`run -A` beside one namespace that is past a limit, at its real size."""

import time
from collections.abc import Callable
from typing import Any

from benchmarks import rig
from benchmarks.groups import AS_SHIPPED
from benchmarks.rig import Row
from lease_identity.local import ControlPlane
from tests.support.leases import lease_document
from tests.support.members_api import MembersApi

SHIPPED_LIMIT_MB = 512
SECONDS = 150  # For two more LISTs.


def _long_labels(lease: int) -> dict[str, str]:
    prefix = ".".join(["d" * 62] * 4)
    return {f"{prefix}/{64 * lease + number:063}": "v" * 63 for number in range(64)}


FLOODS: dict[str, tuple[int, Callable[[int], dict[str, Any]]]] = {
    "10,000 values of the group label": (10_000, lambda number: {"group": f"g{number}"}),
    "13,000 Leases with 64 long labels": (
        13_000,
        lambda n: {"group": "g", "labels": _long_labels(n)},
    ),
}


def measure(_: ControlPlane) -> list[Row]:
    return [row for name, flood in FLOODS.items() for row in beside(name, *flood)]


def beside(name: str, count: int, fields: Callable[[int], dict[str, Any]]) -> list[Row]:
    with rig.new_plane() as plane, rig.namespace(plane) as (api, launcher):
        (flood := api.in_namespace("flood")).create_namespace()  # It is listed before ours.
        bodies = (lease_document(**fields(number)) for number in range(count))
        rig.send_all(plane, (("POST", flood.leases_path, body) for body in bodies), keep=False)
        members, timings = MembersApi(), {"renew_interval": None, "lease_duration": None}
        launcher.start("hold", group="web", address="10.0.0.1:80", **timings).wait_ready()
        flags = timings | AS_SHIPPED | {"members_listen": members.address}
        instance = launcher.start("run", "-A", **flags).wait_ready(180)
        answers, ends_at = [], time.monotonic() + SECONDS
        while time.monotonic() < ends_at:
            answers.append(members.get(f"/v1/targets?namespace={api.namespace}"))
            time.sleep(1)
        served = sum(status == 200 and len(targets) == 1 for status, targets in answers)
        peak = rig.memory_mb(instance, "VmHWM")
    return [
        Row(
            f"{name}: another namespace is served",
            f"{served} of {len(answers)}",
            "all",
            served == len(answers),
        ),
        Row(
            f"{name}: peak memory",
            f"{peak:.0f} MB",
            f"{SHIPPED_LIMIT_MB} MB",
            peak < SHIPPED_LIMIT_MB,
        ),
    ]
