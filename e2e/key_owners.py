"""Pods that own keys with `owns()`, and what their own records on the node show."""

import json
from collections import defaultdict
from dataclasses import dataclass
from itertools import combinations, groupby
from typing import NamedTuple

from e2e import node
from e2e.installing import ROOT
from e2e.kubectl import Object, names
from e2e.teams import Team
from tests.support.owners import KEYS

_FOLDER = "/run/e2e-owners"
_START = f'touch "$0" && exec python /app/owner.py owns {len(KEYS)} "$0" "$1"'


class Span(NamedTuple):
    """From the first to the last of a pod's true answers for a key, with no false one between."""

    start: float
    end: float
    pod: str


@dataclass(frozen=True)
class Owners(Team):
    def install(self, image: str, replicas: int, interval: int) -> None:
        """With the verbs that the manual of release 0.2 gives to `Identity` and `Group`."""
        node.run("rm", "-rf", _FOLDER)
        node.run("install", "--directory", "--mode=777", _FOLDER)
        verbs, account = "get,list,watch,create,update,delete", f"{self.namespace}:{self.name}"
        for arguments in (
            ["serviceaccount"],
            ["role", f"--verb={verbs}", "--resource=leases"],
            ["rolebinding", f"--role={self.name}", f"--serviceaccount={account}"],
            ["configmap", f"--from-file={ROOT / 'tests/support/owner.py'}"],
        ):
            self.kubectl("create", *arguments, self.name)
        self.apply(self._deployment(image, replicas, interval))

    def start_outsider(self, interval: int) -> None:
        """One more process, which records the same keys as the only member of another group."""
        command = ["sh", "-c", f"({_START}) >/dev/null 2>&1 &", "/records/outsider"]
        settings = self._settings("outsiders", interval)
        self.kubectl("exec", f"deployment/{self.name}", "--", *command, settings)

    def _settings(self, group: str, interval: int, **more: str) -> str:
        where = {"group": group, "namespace": self.namespace}
        return json.dumps(where | {"renew_interval": interval} | more)

    def _deployment(self, image: str, replicas: int, interval: int) -> Object:
        settings = self._settings(self.name, interval, pod="$(POD)", pod_uid="$(UID)")
        container = {
            "name": "owner",
            "image": image,
            "command": ["sh", "-c", _START, "/records/$(POD)", settings],
            "env": [
                {"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}}
                for name, path in (("POD", "metadata.name"), ("UID", "metadata.uid"))
            ],
            "volumeMounts": [
                {"name": name, "mountPath": f"/{name}"} for name in ("app", "records")
            ],
            # It makes its first record when it has its Lease.
            "startupProbe": {
                "exec": {"command": ["sh", "-c", 'test -s "/records/$POD"']},
                "periodSeconds": 1,
                "timeoutSeconds": 5,
                "failureThreshold": 60,
            },
        }
        volumes = [
            {"name": "app", "configMap": {"name": self.name}},
            {"name": "records", "hostPath": {"path": _FOLDER, "type": "Directory"}},
        ]
        pod = {"serviceAccountName": self.name, "containers": [container], "volumes": volumes}
        labels = {"lease-identity/group": self.name}
        return {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": self.name, "labels": labels},
            "spec": {
                "replicas": replicas,
                # A newcomer waits 3.5 intervals. A faster rollout would never mix the releases.
                "minReadySeconds": 2 * interval,
                "selector": {"matchLabels": labels},
                "template": {"metadata": {"labels": labels}, "spec": pod},
            },
        }

    def share_all_keys(self) -> bool:
        """Whether each pod's last record has some of the keys, and together they have each once."""
        files = (f"{_FOLDER}/{pod}" for pod in names(self.pods()))
        shares = [node.run("tail", "-n1", file, check=False).split()[2:] for file in files]
        return all(shares) and sorted(key for share in shares for key in share) == sorted(KEYS)


def spans_by_key() -> dict[str, list[Span]]:
    """Oldest first. All pods of a node share the monotonic clock."""
    spans = defaultdict(list)
    for pod in node.run("ls", _FOLDER).split():
        lines = map(str.split, node.run("cat", f"{_FOLDER}/{pod}").split("\n")[:-1])
        records = [(float(before), float(after), set(keys)) for before, after, *keys in lines]
        for key in KEYS:
            for is_owned, run in groupby(records, lambda record, key=key: key in record[2]):
                if is_owned:
                    answers = [*run]
                    spans[key].append(Span(answers[0][1], answers[-1][0], pod))
    return {key: sorted(each) for key, each in spans.items()}


def two_owners() -> list[tuple[str, Span, Span]]:
    """Each time that a key certainly had two owners."""
    return [
        (key, one, other)
        for key, spans in spans_by_key().items()
        for one, other in combinations(spans, 2)
        if overlap(one, other)
    ]


def overlap(one: Span, other: Span) -> bool:
    return one.pod != other.pod and one.start < other.end and other.start < one.end
