"""Ways to hand a member a token, and tokens that the apiserver can be made to refuse."""

import http.client
import ssl
import uuid
from contextlib import closing
from urllib.parse import urlsplit

from tests.faults.fleet import Fleet
from tests.faults.member import Member
from tests.support.programs import require_unshare
from tests.support.waiting import wait_until

PLUGIN_TOKEN_SECONDS = 3

# If it is marked as broken, it fails like a careless plugin, with its secrets on stderr.
_PLUGIN = f"""#!/bin/sh
cd "$(dirname "$0")"
echo run >> runs
[ -e hang ] && exec sleep 600
[ -e broken ] && echo "login failed for $(cat token) with $PASSWORD" >&2 && exit 1
printf '{{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
  "status": {{"token": "%s", "expirationTimestamp": "%s"}}}}' \\
  "$(cat token)" "$(date -u -d '{PLUGIN_TOKEN_SECONDS} seconds' +%FT%TZ 2>/dev/null ||
    date -u -v+{PLUGIN_TOKEN_SECONDS}S +%FT%TZ)"  # GNU's date, or else BSD's
"""

# Mount over /var/run first, so that nothing is written to the machine's real /var/run.
_MOUNT = (
    "to=/var/run/secrets/kubernetes.io/serviceaccount && "
    'mount -t tmpfs none /var/run && mkdir -p $to && mount --bind "$0" $to && exec "$@"'
)


def use_token_file(fleet: Fleet, member: Member) -> None:
    member.user = {"tokenFile": str(member.write("token", member.token))}


def use_exec_plugin(fleet: Fleet, member: Member) -> None:
    member.write("token", member.token)
    plugin = member.write("plugin", _PLUGIN)
    plugin.chmod(0o700)
    member.secrets.add("correct horse")
    member.user = {
        "exec": {
            "apiVersion": "client.authentication.k8s.io/v1",
            "command": str(plugin),
            "interactiveMode": "Never",
            "env": [{"name": "PASSWORD", "value": "correct horse"}],
        }
    }


def use_pod_token(fleet: Fleet, member: Member) -> None:
    mount = ["--mount", "--propagation=private", "sh", "-c", _MOUNT, member.folder]
    member.prefix = require_unshare(*mount)
    address = urlsplit(fleet.api.plane.url)
    member.user = None
    member.env = {
        "KUBERNETES_SERVICE_HOST": address.hostname,
        "KUBERNETES_SERVICE_PORT": address.port,
    }
    member.write("ca.crt", fleet.api.plane.ca_file.read_text())
    member.write("token", member.token)


class Tokens:
    """A token for each member. It is bound to a Secret, like a pod's token is bound to the pod."""

    def __init__(self, fleet: Fleet) -> None:
        self._api = fleet.api
        self._name = uuid.uuid4().hex
        self._namespace = f"/api/v1/namespaces/{fleet.api.namespace}"
        self._api.call("POST", f"{self._namespace}/secrets", {"metadata": {"name": self._name}})
        self._tokens = {member: self._issue(member) for member in fleet}

    def hand_out(self) -> None:
        for member, token in self._tokens.items():
            member.secrets.add(token)
            member.write("token", token)

    def revoke(self) -> None:
        self._api.call("DELETE", f"{self._namespace}/secrets/{self._name}")

    def wait_until_refused(self) -> None:
        """The apiserver remembers a good token for ten seconds."""
        wait_until(lambda: all(self._status(token) == 401 for token in self._tokens.values()))

    def _issue(self, member: Member) -> str:
        bound = {"apiVersion": "v1", "kind": "Secret", "name": self._name}
        path = f"{self._namespace}/serviceaccounts/{member.name}/token"
        return self._api.call("POST", path, {"spec": {"boundObjectRef": bound}})["status"]["token"]

    def _status(self, token: str) -> int:
        plane = self._api.plane
        trust = ssl.create_default_context(cafile=plane.ca_file)
        connection = http.client.HTTPSConnection(urlsplit(plane.url).netloc, context=trust)
        with closing(connection):
            connection.request("GET", "/api", headers={"Authorization": f"Bearer {token}"})
            return connection.getresponse().status
