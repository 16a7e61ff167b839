"""`owns()`: its speed, how evenly it spreads keys, and how soon a key has a new owner."""

import contextlib
import signal
import time
from collections.abc import Callable
from functools import partial
from itertools import chain
from statistics import median

from benchmarks import rig
from benchmarks.rig import Row
from lease_identity import Group, Identity
from lease_identity.local import ControlPlane
from tests.support.notes import write_false_note
from tests.support.owners import Owners
from tests.support.waiting import wait_until

KEYS = [f"order-{number}" for number in range(100_000)]
FEW, MANY = 20, 200
INTERVAL = 2
ROUNDS = 3


def measure(plane: ControlPlane) -> list[Row]:
    (few, largest_share), (many, _) = _calls(plane, FEW), _calls(plane, MANY)
    rounds = [_handovers(plane) for _ in range(ROUNDS)]
    rows = [
        Row(f"owns() of an owned key, {FEW} members", f"{few:.0f} µs", "50 µs", few < 50),
        Row(f"The same, {MANY} members", f"{many / few:.1f}x", "10x", many / few <= MANY / FEW),
        Row("Largest share", f"{largest_share:.3f}x", "1.1x", largest_share <= 1.1),
    ]
    for change in rounds[0]:
        seconds = max(each[change] for each in rounds)
        goal = 6 * INTERVAL if change in ("join", "crash") else 1
        rows.append(
            Row(f"New owner after: {change}", f"{seconds:.2f} s", f"{goal} s", seconds < goal)
        )
    return rows


def _calls(plane: ControlPlane, size: int) -> tuple[float, float]:
    """An owned key is the slowest, because it is compared with every member."""
    with rig.namespace(plane) as (api, _), contextlib.ExitStack() as stack:
        where = {"kubeconfig": plane.kubeconfig, "namespace": api.namespace}
        # Beyond the first members, a Lease that takes keys is enough.
        others = {"lease-identity/takes-keys": "true", "lease-identity/renew-interval": "10m"}
        identities = [stack.enter_context(Identity(**where, renew_interval=5)) for _ in range(FEW)]
        groups = [stack.enter_context(Group(identity=me)) for me in identities]
        wait_until(lambda: all(any(map(group.owns, KEYS[:500])) for group in groups), 60)
        api.create_leases(size - FEW, annotations=others)
        wait_until(lambda: all(len(group.members or ()) == size for group in groups))

        measured = groups if size == FEW else groups[:1]
        shares = [[*filter(group.owns, KEYS)] for group in measured]
        assert size > FEW or sorted(chain(*shares)) == sorted(KEYS)
        # Each call by itself, because the threads of the other members interrupt a long loop.
        times = [_seconds(groups[0].owns, key) for key in shares[0] * 5]
        assert all(map(groups[0].owns, shares[0]))
        return median(times) * 1e6, max(map(len, shares)) * size / len(KEYS)


def _seconds(owns: Callable[[str], bool], key: str) -> float:
    began_at = time.perf_counter()
    owns(key)
    return time.perf_counter() - began_at


def _handovers(plane: ControlPlane) -> dict[str, float]:
    with rig.namespace(plane) as (api, launcher):
        owners = Owners(api, launcher, INTERVAL)
        running = [owners.start() for _ in range(4)]
        wait_until(lambda: all(map(owners.records, running)))
        owners.wait_until_shared_by(*running)

        def timed(change: Callable[[], object]) -> float:
            began_at = time.monotonic()
            change()
            owners.wait_until_shared_by(*running)
            return time.monotonic() - began_at

        def crash_with_a_note() -> None:
            (victim := running.pop()).kill()
            write_false_note(api, victim.lease_name)

        running.append(joiner := owners.start())
        wait_until(lambda: owners.records(joiner))
        seconds = {"join": timed(partial(wait_until, lambda: owners.records(joiner)[-1].keys))}
        seconds["crash"] = timed(lambda: running.pop().kill())
        seconds["drain"] = timed(lambda: running.pop().send_signal(signal.SIGUSR1))
        seconds["clean exit"] = timed(lambda: running.pop().send_signal(signal.SIGTERM))
        seconds["ended note"] = timed(crash_with_a_note)
        assert not owners.overlaps()
        return seconds
