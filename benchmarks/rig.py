"""A control plane to measure on, and the few ways to load it and to read a process."""

import asyncio
import contextlib
import ssl
import tempfile
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
import psutil

from lease_identity.local import ControlPlane
from tests.support.api import AdminApi, kubeconfig_token, new_namespace_name
from tests.support.audit import AuditEvent, read_audit_log
from tests.support.instance import Instance
from tests.support.launcher import Launcher
from tests.support.leases import lease_document, seconds_ago
from tests.support.plane import HARNESS_USER

IN_FLIGHT = 32
LONG_AGO = 7200

# The server's own timestamps, taken in the same way for everything that is compared.
_AUDIT_POLICY = [
    {"level": "None", "users": [HARNESS_USER], "verbs": ["create", "update"]},
    {
        "level": "Metadata",
        "verbs": ["create", "update", "delete"],
        "resources": [{"group": "coordination.k8s.io", "resources": ["leases"]}],
    },
]

# Words before `python -m lease_identity`, which run another release in its place.
Prefix = Sequence[object]
Request = tuple[str, str, dict[str, Any]]


@dataclass(frozen=True)
class Row:
    measure: str
    result: str
    goal: str = ""
    met: bool | None = None


def new_plane() -> ControlPlane:
    return ControlPlane(users={HARNESS_USER: ["system:masters"]}, audit_policy=_AUDIT_POLICY)


@contextlib.contextmanager
def namespace(plane: ControlPlane) -> Iterator[tuple[AdminApi, Launcher]]:
    api = AdminApi(plane, new_namespace_name())
    api.create_namespace()
    with tempfile.TemporaryDirectory() as folder:
        launcher = Launcher(plane.kubeconfig, api.namespace, Path(folder))
        try:
            yield api, launcher
        finally:
            launcher.kill_all()


@contextlib.asynccontextmanager
async def bare_session(plane: ControlPlane) -> AsyncIterator[aiohttp.ClientSession]:
    token = kubeconfig_token(plane.kubeconfig_for_user(HARNESS_USER))
    trust = ssl.create_default_context(cafile=plane.ca_file)
    async with aiohttp.ClientSession(
        plane.url,
        headers={"Authorization": f"Bearer {token}"},
        connector=aiohttp.TCPConnector(ssl=trust, limit=IN_FLIGHT),
        raise_for_status=True,
    ) as session:
        yield session


async def keep_renewing(
    session: aiohttp.ClientSession, leases: Sequence[Any], interval: int, seconds: int
) -> None:
    """Renew each Lease once per interval. They take turns, in this order, evenly spaced."""

    async def renew(lease: Any, first_at: float) -> None:
        for beat in range(seconds // interval):
            await asyncio.sleep(first_at + beat * interval - time.monotonic())
            lease["spec"]["renewTime"] = seconds_ago(0)
            del (metadata := lease["metadata"])["managedFields"]
            path = f"/apis/coordination.k8s.io/v1/namespaces/{metadata['namespace']}/leases"
            async with session.put(f"{path}/{metadata['name']}", json=lease) as reply:
                lease = await reply.json()

    began, spacing = time.monotonic(), interval / len(leases)
    await asyncio.gather(*(renew(lease, began + n * spacing) for n, lease in enumerate(leases)))


def send_all(plane: ControlPlane, requests: Iterable[Request], *, keep: bool = True) -> list[Any]:
    """The bare asyncio loop: it only sends the requests."""
    queue, replies = iter(requests), []

    async def work(session: aiohttp.ClientSession) -> None:
        for method, path, body in queue:
            async with session.request(method, path, json=body) as reply:
                document = await reply.json()
                replies.append(document if keep else None)

    async def main() -> None:
        async with bare_session(plane) as session:
            await asyncio.gather(*(work(session) for _ in range(IN_FLIGHT)))

    asyncio.run(main())
    return replies


def seed(
    api: AdminApi,
    count: int,
    annotations: dict[str, str] | None = None,
    groups: int = 0,
    pods: Sequence[Any] = (),
    **fields: Any,
) -> list[dict[str, Any]]:
    """Create Leases of the size that a holder writes. They can be spread over `groups` groups.

    With the metadata of `pods`, each Lease names one of them, and joins its group.
    """

    def document(number: int) -> dict[str, Any]:
        host = f"node-{number}"
        spread = {"group": f"group-{number % groups}"} if groups else {}
        names = {}
        if pod := pods[number] if pods else None:
            spread = {"group": pod["labels"]["lease-identity/group"]}
            names = {"lease-identity/pod": pod["name"], "lease-identity/pod-uid": pod["uid"]}
        lease = lease_document(**fields, **spread)
        lease["metadata"]["labels"]["kubernetes.io/hostname"] = host
        lease["metadata"]["annotations"] = {
            "lease-identity/hostname": host,
            **names,
            **(annotations or {}),
        }
        lease["spec"]["acquireTime"] = lease["spec"]["renewTime"]
        return lease

    return send_all(api.plane, (("POST", api.leases_path, document(n)) for n in range(count)))


def audited(api: AdminApi, verb: str) -> list[AuditEvent]:
    events = read_audit_log(api.plane.audit_log, mentioning=f'"namespace":"{api.namespace}"')
    return [event for event in events if event.verb == verb]


def span_seconds(events: list[AuditEvent]) -> float:
    return (events[-1].received - events[0].received).total_seconds()


def cpu_seconds(pid: int) -> float:
    times = psutil.Process(pid).cpu_times()
    return times.user + times.system


def memory_mb(instance: Instance | psutil.Process, field: str = "VmRSS") -> float:
    """Resident memory in MB of 2**20 bytes; `VmHWM` is its peak."""
    lines = Path(f"/proc/{instance.pid}/status").read_text().splitlines()
    return int(next(line for line in lines if line.startswith(field)).split()[1]) / 1024
