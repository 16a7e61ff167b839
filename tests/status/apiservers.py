"""Reads the Leases that real apiservers keep."""

import contextlib
import json

from tests.support.api import READ_VERBS, AdminApi
from tests.support.command import NO_PUBLIC_CAS
from tests.support.launcher import Launcher
from tests.support.waiting import wait_for_value

FLAGS = {"apiservers": True, "renew_interval": None}


@contextlib.contextmanager
def reading(plane, folder):
    """A launcher whose user is allowed to write in kube-system. Checks that it does not."""
    api = AdminApi(plane, "kube-system")
    account = api.create_account([*READ_VERBS, "get", "create", "update", "patch", "delete"])
    launcher = Launcher(account.kubeconfig, api.namespace, folder, NO_PUBLIC_CAS)
    try:
        yield launcher, api
    finally:
        launcher.kill_all()
    wait_for_value(lambda: {e.verb for e in api.audit(user=account.user)}, set(READ_VERBS))


def members(launcher) -> list[dict]:
    return json.loads(launcher.run("status", output="json", **FLAGS).stdout)["members"]


def count(observer, state: str) -> float | None:
    labels = {"lease_group": "kube-apiserver", "lease_namespace": "kube-system"}
    return observer.metric("leases", state=state, **labels)
