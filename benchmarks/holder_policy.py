"""What the policy of the holder role adds to a renewal: `python -m benchmarks.holder_policy`."""

import statistics
import tempfile
import time
import uuid
from pathlib import Path

import psutil

from benchmarks import rig
from tests.support.holders import BoundPod, bind_the_role, holder_role, run
from tests.support.leases import lease_document, seconds_ago

ROUNDS, RENEWALS = 5, 1000
_BINDING = "validatingadmissionpolicybinding lease-identity-holder"


def renew(pod: BoundPod, name: str, server: psutil.Process) -> tuple[float, float]:
    """The median time of a renewal, and the apiserver's CPU time for one, in milliseconds."""
    path, times = f"{pod.api.leases_path}/{name}", []
    lease, cpu = pod.api.call("GET", path), sum(server.cpu_times()[:2])
    for _ in range(RENEWALS):
        del lease["metadata"]["managedFields"]
        lease["spec"]["renewTime"], began = seconds_ago(0), time.monotonic()
        lease = pod.api.call("PUT", path, lease)
        times.append(time.monotonic() - began)
    return 1000 * statistics.median(times), 1000 * (sum(server.cpu_times()[:2]) - cpu) / RENEWALS


def main() -> None:
    with (
        rig.new_plane() as plane,
        rig.namespace(plane) as (api, _),
        tempfile.TemporaryDirectory() as folder,
        holder_role(api),
    ):
        bind_the_role(api, Path(folder))
        api.create_account(["get", "create", "update"], "elector")
        holder, elector = (BoundPod(api, Path(folder), f"{n}-0", n) for n in ("web", "elector"))
        own = lease_document(
            own_name := f"web-{uuid.uuid4()}", group="web", annotations=holder.marks
        )
        holder.api.call("POST", api.leases_path, own)
        api.create_lease("lock", group=None)
        server = psutil.Process(plane.apiserver.pid)
        results: dict[tuple[str, str], list[tuple[float, float]]] = {}
        for _ in range(ROUNDS):
            for state, policy in (("with", "lease-identity-holder"), ("without", "none")):
                run(
                    api,
                    f"patch {_BINDING} --type=merge -p",
                    f'{{"spec":{{"policyName":"{policy}"}}}}',
                )
                time.sleep(2)  # The apiserver loads its policies once a second.
                for who, pod, name in (("holder", holder, own_name), ("elector", elector, "lock")):
                    results.setdefault((who, state), []).append(renew(pod, name, server))
        for (who, state), rounds in sorted(results.items()):
            latency, cpu = map(statistics.median, zip(*rounds, strict=True))
            print(f"{who}, {state} the policy: {latency:.2f} ms, and {cpu:.2f} ms of apiserver CPU")


if __name__ == "__main__":
    main()
