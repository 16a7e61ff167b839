"""A group past the limit, at its real size."""

from benchmarks import rig
from benchmarks.deletion import wait_for_at_most
from benchmarks.rig import Row
from lease_identity.local import ControlPlane
from lease_identity.view.rules.room import MOST_LEASES_IN_GROUP

LEASES = MOST_LEASES_IN_GROUP + 10_000


def measure(plane: ControlPlane) -> list[Row]:
    with rig.namespace(plane) as (api, launcher):
        rig.seed(api, LEASES, age=rig.LONG_AGO)
        instance = launcher.start(renew_interval="5s", lease_duration="1h")
        instance.wait_for_log("more Leases than the limit", timeout=120)
        withheld = instance.metric("leases", state="live") is None
        wait_for_at_most(api, 1, timeout=600)
        failures = instance.metric("renewals_total", result="failure")
        peak = rig.memory_mb(instance, "VmHWM")
    return [
        Row(
            f"{LEASES:,} Leases: counts",
            "withheld" if withheld else "exported",
            "withheld",
            withheld,
        ),
        Row("Failed renewals until all were collected", f"{failures:.0f}", "0", failures == 0),
        Row("Peak memory", f"{peak:.0f} MB"),
    ]
