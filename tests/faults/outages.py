"""Every way in which the API can keep all members from renewing, each for a `with` block."""

import contextlib
import os
import signal
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tests.faults import etcd
from tests.faults.fleet import Fleet
from tests.faults.injections import delay_reply, lose_reply, refuse, swallow
from tests.faults.member import INTERVAL
from tests.faults.proxy import Fault
from tests.support.api import RUN_VERBS, AdminApi
from tests.support.leases import lease_document
from tests.support.ports import free_port
from tests.support.waiting import wait_for_value

WRITES = ("create", "update")


class Outage(NamedTuple):
    lasting: Callable[[Fleet], contextlib.AbstractContextManager]
    cause: str  # The text that the log must contain.
    proxied: bool = False


@contextlib.contextmanager
def apiserver_killed(fleet: Fleet) -> Iterator[None]:
    fleet.api.plane.stop_apiserver()
    try:
        yield
    finally:
        fleet.api.plane.start_apiserver()


@contextlib.contextmanager
def frozen(pid: int) -> Iterator[None]:
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def _etcd_full(fleet: Fleet) -> Iterator[None]:
    with _deletes_still_work(fleet) as check, etcd.out_of_space(fleet.api.plane):
        check()
        yield


@contextlib.contextmanager
def _broken_webhook(fleet: Fleet) -> Iterator[None]:
    with _deletes_still_work(fleet) as check, broken_webhook(fleet.api):
        check()
        yield


@contextlib.contextmanager
def webhook_on_leases(api: AdminApi, kind: str, **client_config: str) -> Iterator[None]:
    """In the namespace of `api` only. `kind` is "validating" or "mutating"."""
    path = f"/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations"
    webhook = {
        "name": "leases.example.com",
        "clientConfig": client_config,
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}},
        "rules": [
            {
                "operations": ["CREATE", "UPDATE"],
                "apiGroups": ["coordination.k8s.io"],
                "apiVersions": ["v1"],
                "resources": ["leases"],
            }
        ],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    api.call("POST", path, {"metadata": {"name": api.namespace}, "webhooks": [webhook]})
    try:
        yield
    finally:
        api.call("DELETE", f"{path}/{api.namespace}")


@contextlib.contextmanager
def broken_webhook(api: AdminApi) -> Iterator[None]:
    def trial() -> int:
        return api.request("POST", f"{api.leases_path}?dryRun=All", lease_document())[0]

    with webhook_on_leases(api, "validating", url=f"https://127.0.0.1:{free_port()}"):
        wait_for_value(trial, 500)
        yield
    wait_for_value(trial, 201)


@contextlib.contextmanager
def _deletes_still_work(fleet: Fleet) -> Iterator[Callable[[], None]]:
    """Working deletions are what makes these outages dangerous, so check that they work."""
    outsider = fleet.api.create_lease(group=None)["metadata"]["name"]

    def check() -> None:
        fleet.api.delete_lease(outsider)
        assert outsider not in fleet.api.lease_names()

    yield check


@contextlib.contextmanager
def _permissions_removed(fleet: Fleet) -> Iterator[None]:
    for member in fleet:
        fleet.api.set_verbs(member.account, ())
    members = list(fleet)
    yield
    for member in members:
        fleet.api.set_verbs(member.account, RUN_VERBS)


@contextlib.contextmanager
def _silence(fleet: Fleet) -> Iterator[None]:
    with fleet.proxy.injecting(swallow):
        assert fleet.proxy.silence_connections()
        yield


def _injected(cause: str, fault: Fault, *verbs: str) -> Outage:
    @contextlib.contextmanager
    def lasting(fleet: Fleet) -> Iterator[None]:
        with fleet.proxy.injecting(fault, *verbs):
            if not verbs:
                fleet.proxy.end_watches()  # So that they hit the fault too.
            yield

    return Outage(lasting, cause, proxied=True)


_NO_ANSWER = "no answer within"

OUTAGES = {
    "apiserver-killed": Outage(apiserver_killed, "connection refused"),
    "apiserver-frozen": Outage(lambda fleet: frozen(fleet.api.plane.apiserver_pid), _NO_ANSWER),
    "etcd-frozen": Outage(lambda fleet: frozen(fleet.api.plane.etcd_pid), _NO_ANSWER),
    "etcd-full": Outage(_etcd_full, "database space exceeded"),
    "broken-webhook": Outage(_broken_webhook, "failed calling webhook"),
    "permissions-removed": Outage(
        _permissions_removed, "the verb 'update' on leases is not granted"
    ),
    "429": _injected("429 Too Many Requests", refuse(429, retry_after=3600)),
    "500": _injected("500 Internal Server Error", refuse(500)),
    "403": _injected("403 Forbidden", refuse(403)),
    "slow-replies": _injected(_NO_ANSWER, delay_reply(3 * INTERVAL)),
    "lost-replies": _injected("connection", lose_reply, *WRITES, "delete"),
    "silence": Outage(_silence, _NO_ANSWER, proxied=True),
}
