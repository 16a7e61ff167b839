"""What an idle instance costs: the figures in docs/performance.md.

    e2e/with-cluster .venv/bin/python -m e2e.measure

It reads the apiserver's audit log, which only the cluster in e2e/node writes.
"""

import json
import os
import time
from collections import Counter
from pathlib import Path

from e2e.injecting import GRPC_SERVER, SHOP, injection, manifest
from e2e.installing import installed
from e2e.kubectl import Object, kubectl
from e2e.teams import Team
from e2e.waiting import wait_for
from e2e.workload import Workload
from tests.inject.pods import ready

MINUTES = 5
NAMESPACE, EXAMPLE = "kube-apiserver-lease", "lease-identity-example"
COMMANDS = {
    "run": Workload(NAMESPACE),
    "observe": Workload(
        NAMESPACE, "lease-identity-apiservers", "app.kubernetes.io/component=apiservers"
    ),
    "hold --probe": Workload(EXAMPLE, "checkout", "app.kubernetes.io/name=checkout"),
    "run --watch-group --grpc-listen": Workload(EXAMPLE),
}
INJECTED = Team.named(SHOP, "store")


def container_usage(pod: Object) -> Object:
    node = pod["spec"]["nodeName"]
    summary = json.loads(kubectl("get", f"--raw=/api/v1/nodes/{node}/proxy/stats/summary"))
    (stats,) = [one for one in summary["pods"] if one["podRef"]["uid"] == pod["metadata"]["uid"]]
    (container,) = [one for one in stats["containers"] if one["name"] != "server"]
    return container


def audit_lines(log: bytes, pod: Object) -> list[bytes]:
    return [line for line in log.splitlines() if pod["metadata"]["uid"].encode() in line]


def requests(lines: list[bytes]) -> Counter[str]:
    return Counter(
        f"{event['verb']} {event.get('objectRef', {}).get('resource', event['requestURI'])}"
        for event in map(json.loads, lines)
        if event["stage"] == "RequestReceived"
    )


def report(before: Object, after: Object, start_up: list[bytes], idle: list[bytes]) -> None:
    used = after["cpu"]["usageCoreNanoSeconds"] - before["cpu"]["usageCoreNanoSeconds"]
    print(f"  CPU: {used / 1e6 / (MINUTES * 60):.1f}m")
    print(f"  working set: {after['memory']['workingSetBytes'] / 2**20:.0f} MiB")
    print(f"  requests in the first half minute or so: {dict(requests(start_up))}")
    print(f"  requests in {MINUTES} idle minutes: {dict(requests(idle))}")
    print(f"  audit log in that time: {len(idle)} events, {sum(map(len, idle))} bytes")


def main() -> None:
    audit_log = Path(os.environ["E2E_AUDIT_LOG"])
    with injection(), installed("e2e/overlays/measure", *COMMANDS.values()):
        INJECTED.apply(manifest(INJECTED, "Deployment", GRPC_SERVER, **ready("grpc")))
        wait_for(INJECTED.is_rolled_out, True)
        workloads = COMMANDS | {"injected, with a gRPC probe": INJECTED}
        pods = {command: workload.pods()[0] for command, workload in workloads.items()}
        time.sleep(20)  # The kubelet's figures lag, and start-up must not count as idle time.
        before = {command: container_usage(pod) for command, pod in pods.items()}
        start_up = audit_log.read_bytes()
        time.sleep(MINUTES * 60)
        idle = audit_log.read_bytes()[len(start_up) :]
        for command, pod in pods.items():
            print(command)
            after = container_usage(pod)
            report(before[command], after, audit_lines(start_up, pod), audit_lines(idle, pod))


if __name__ == "__main__":
    main()
