"""A custom resource, and replicas of a kopf operator for it that record what their handlers do."""

import json
import sys
import textwrap
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from lease_identity import Group
from tests.support.api import RUN_VERBS, AdminApi
from tests.support.instance import Instance
from tests.support.launcher import Launcher
from tests.support.waiting import wait_until

FINALIZER = "kopf.zalando.org/KopfFinalizerMarker"

_ANYTHING = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
_PREAMBLE = """
import asyncio, json, os, time
import kopf, lease_identity.operator

membership = lease_identity.operator.install(**json.loads(os.environ["INSTALL"]))
kopf.on.login()(kopf.login_with_kubeconfig)

@kopf.on.startup()
def without_cluster_wide_permissions(settings, **_):
    settings.scanning.disabled = True
    settings.posting.enabled = False

def note(what, name, detail=None):
    os.write(1, json.dumps([time.time(), what, name, detail]).encode() + b"\\n")

def may_go_on():
    return os.path.exists(os.environ["GO_ON"])
"""

# Each handler takes `spec.seconds`, and notes its start and its end.
CHANGES = """
async def work(what, name, spec):
    note(f"begin {what}", name, spec.get("size"))
    await asyncio.sleep(spec.get("seconds", 0))
    note(what, name, spec.get("size"))

@kopf.on.create("widgets")
@membership.sharded
async def create(name, spec, **_):
    await work("create", name, spec)
    return "done"

@kopf.on.update("widgets")
@membership.sharded
def update(name, spec, **_):
    asyncio.run(work("update", name, spec))

@kopf.on.delete("widgets")
@membership.sharded
async def delete(name, spec, **_):
    await work("delete", name, spec)
"""


class Note(NamedTuple):
    at: float
    what: str
    name: str
    detail: object
    replica: Instance


def define(api: AdminApi, group: str, kind: str) -> None:
    plural = f"{kind.lower()}s"
    version = {"name": "v1", "served": True, "storage": True}
    version |= {"schema": {"openAPIV3Schema": _ANYTHING}}
    version |= {"subresources": {"status": {}}} if kind == "Widget" else {}
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
    definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec | {"versions": [version]}}
    api.request("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
    wait_until(lambda: plural in str(api.request("GET", f"/apis/{group}/v1")[1]))
    wait_until(lambda: group in str(api.call("GET", "/apis")))
    # The first request starts the storage. Until it is ready, the answer is 429.
    wait_until(lambda: api.request("GET", f"/apis/{group}/v1/{plural}")[0] == 200)


class Widgets:
    def __init__(
        self, api: AdminApi, launcher: Launcher, folder: Path, interval: float = 1
    ) -> None:
        define(api, "example.com", "Widget")
        self.path = f"/apis/example.com/v1/namespaces/{api.namespace}/widgets"
        self.replicas: list[Instance] = []
        self.accounts = {}
        self._api, self._launcher, self._folder = api, launcher, folder
        self._install = {"namespace": api.namespace, "renew_interval": interval}

    # The operator

    def start(self, *parts, flags=("--standalone",), verbs=("patch",), **install):
        """A replica with an account of its own. It takes keys even if there is no widget yet."""
        account = self._api.create_account(RUN_VERBS)
        resources = ["widgets", "widgets/status"]
        self._api.grant(account, "example.com", resources, "list", "watch", *verbs)
        install.setdefault("takes_keys", not self.stored())
        file = self._folder / f"operator_{len(self.replicas)}.py"
        file.write_text("".join(map(textwrap.dedent, (_PREAMBLE, *parts))))
        env = {
            "KUBECONFIG": account.kubeconfig,
            "INSTALL": json.dumps(self._install | install),
            "GO_ON": self._folder / "go-on",
        }
        words = [sys.executable, "-m", "kopf", "run", file, "-n", self._api.namespace, *flags]
        self.replicas.append(replica := self._launcher.spawn(words, env))
        self.accounts[replica] = account
        return replica

    def start_owning(self, count, *parts, **options):
        """Return when they all have their share."""
        replicas = [self.start(*parts, **options) for _ in range(count)]
        for each in replicas:
            each.wait_for_log("owns its keys now", 90)
        self.wait_until_settled()
        return replicas

    def wait_until_settled(self):
        """Until every member follows a roster that has all the others."""

        def is_settled():
            leases = {v["metadata"]["name"]: v["metadata"] for v in self._api.list_leases()}

            def read(name, key):
                return json.loads(leases[name]["annotations"][f"lease-identity/{key}"])

            members = read("kube-apiserver.owners", "owners")["members"]
            newest = max(each["since"] for each in members.values())
            reports = (read(name, "keys") for name in members)
            return all(each["epoch"] >= newest and not each["held"] for each in reports)

        wait_until(is_settled)

    def go_on(self):
        (self._folder / "go-on").touch()

    def notes(self, what=None) -> list[Note]:
        lines = ((line, each) for each in self.replicas for line in each.output.split("\n")[:-1])
        notes = (Note(*json.loads(line), replica) for line, replica in lines)
        return sorted((each for each in notes if what in (None, each.what)), key=lambda n: n.at)

    def count(self, what) -> Counter:
        return Counter(each.name for each in self.notes(what))

    def wait_for(self, what, names, timeout=30):
        wait_until(lambda: {*names} - {*self.count(what)}, timeout, satisfies=lambda left: not left)

    def writes(self, replica) -> Counter:
        """Its requests that try to change a widget, by the widget's name."""
        user = self.accounts[replica].user
        events = self._api.audit(verb="patch", resource="widgets", user=user)
        return Counter(each.name for each in events)

    def owners(self) -> dict[str, Instance]:
        by_lease = {each.lease_name: each for each in self.replicas if each.running}
        with Group(kubeconfig=self._api.plane.kubeconfig, **self._install) as group:
            uids = {name: each["metadata"]["uid"] for name, each in self.stored().items()}
            return {name: by_lease[group.owner(uid).name] for name, uid in uids.items()}

    # The objects

    def create(self, names, **spec):
        document = {"apiVersion": "example.com/v1", "kind": "Widget", "spec": {"size": 1} | spec}
        self._for_each(names, lambda n: ("POST", self.path, document | {"metadata": {"name": n}}))
        return names

    def update(self, names, **spec):
        self._for_each(names, lambda name: ("PATCH", f"{self.path}/{name}", {"spec": spec}))

    def delete(self, names):
        self._for_each(names, lambda name: ("DELETE", f"{self.path}/{name}"))

    def stored(self) -> dict[str, dict]:
        return {
            each["metadata"]["name"]: each for each in self._api.call("GET", self.path)["items"]
        }

    def wait_until_handled(self, timeout=30):
        """Until kopf's record on each widget shows its present spec."""

        def unhandled():
            key = "kopf.zalando.org/last-handled-configuration"
            return [
                name
                for name, each in self.stored().items()
                if json.loads(each["metadata"].get("annotations", {}).get(key, "{}")).get("spec")
                != each["spec"]
            ]

        wait_until(unhandled, timeout, satisfies=lambda left: not left)

    def _for_each(self, names, request):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda name: self._api.call(*request(name)), names))


def named(count: int, prefix: str = "w") -> list[str]:
    return [f"{prefix}{number}" for number in range(count)]


def once_each(names) -> Counter:
    return Counter(names)
