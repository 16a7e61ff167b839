"""`hold --take-keys`, as the server beside it sees it."""

import contextlib
import http.client
import json
import time
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from typing import Any, NamedTuple
from urllib.parse import quote

from lease_identity import Group, Identity
from lease_identity.lease.naming import stable_suffix
from tests.support.instance import Instance
from tests.support.launcher import INTERVAL
from tests.support.ports import free_port
from tests.support.waiting import wait_until


class Promise(NamedTuple):
    """Both times are on the monotonic clock."""

    token: int
    wanted: bool
    received_at: float
    ends_at: float


def make_roster(api, group: str = "web") -> None:
    """Otherwise the first member waits for it, for 2.5 of its own intervals."""
    where = {"kubeconfig": api.plane.kubeconfig, "namespace": api.namespace, "group": group}
    with Identity(**where, renew_interval=INTERVAL) as me, Group(identity=me) as ours:
        wait_until(lambda: ours.owns("any"))


def stable_name(stable_id: str) -> str:
    """Of the Lease in the group `web`."""
    return f"web-{stable_suffix(stable_id, 'web')}"


def winner_of(key: str, members: Iterable[str]) -> str:
    """The name of the Lease that the documented hash gives the key to."""
    return max(members, key=lambda name: blake2b(f"{name}/{key}".encode()).digest())


def keys_won_by(name: str, *others: str) -> Iterator[str]:
    return (key for key in map(str, range(1000)) if winner_of(key, [name, *others]) == name)


def call(address: str, method: str, path: str, body: str | None = None) -> tuple[int | None, Any]:
    """The status and the JSON. The status is None if nothing answers."""
    try:
        with contextlib.closing(http.client.HTTPConnection(address, timeout=30)) as connection:
            connection.request(method, path, body)
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read() or "null")
    except (ConnectionError, http.client.IncompleteRead):
        return None, None


class Sidecar:
    def __init__(self, launcher, **flags: object) -> None:
        self.address = str(flags.pop("members_listen", None) or f"127.0.0.1:{free_port()}")
        self.process: Instance = launcher.start(
            "hold", take_keys=True, members_listen=self.address, **{"group": "web"} | flags
        )

    @property
    def name(self) -> str:
        return self.process.lease_name

    def call(self, method: str, path: str, body: str | None = None) -> tuple[int | None, Any]:
        return call(self.address, method, path, body)

    def claim(self, key: str, duration: str = "1h") -> Promise | None:
        sent_at = time.monotonic()
        status, reply = self.call("PUT", f"/v1/claims/{quote(key)}?for={duration}")
        if status != 200:
            assert status in (None, 409, 503), reply
            return None
        ends_at = sent_at + reply["validForSeconds"]
        return Promise(reply["token"], reply["wanted"], time.monotonic(), ends_at)

    def wait_for_claim(self, key: str, duration: str = "1h") -> Promise:
        return wait_until(lambda: self.claim(key, duration), 45, what=f"a claim on {key!r}")

    def release(self, key: str) -> None:
        assert self.call("DELETE", f"/v1/claims/{quote(key)}") == (204, None)
