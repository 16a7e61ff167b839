"""Programs that use the library, each in a process of its own."""

import contextlib
import json
import sys
import textwrap
from pathlib import Path

import yaml

from tests.kube.servers import OidcIssuer, server_context, serving
from tests.support.certificates import embedded
from tests.support.instance import Instance
from tests.support.launcher import INTERVAL, Launcher
from tests.support.waiting import wait_until

GEVENT = "from gevent import monkey; monkey.patch_all()\n"

_PREAMBLE = """
import asyncio, atexit, json, os, sys, threading, time
where = json.loads(os.environ["WHERE"])

def say(*words):
    os.write(1, " ".join(map(str, words)).encode() + b"\\n")

def wait_for_the_test():
    while not os.path.exists(os.environ["GO_ON"]):
        time.sleep(0.05)
"""


class Hosts:
    """In a program, `where` has the library's keywords, and `say` prints a line in one piece."""

    def __init__(self, api, launcher: Launcher, folder) -> None:
        self.folder = folder
        self.where = {
            "kubeconfig": str(api.plane.kubeconfig),
            "namespace": api.namespace,
            "renew_interval": 2 * INTERVAL,
        }
        self._launcher = launcher

    def write(self, name: str, *parts: str):
        file = self.folder / name
        file.write_text("".join(map(textwrap.dedent, (_PREAMBLE, *parts))))
        return file

    def python(self, *arguments: object, port: int | None = None) -> Instance:
        env = {"WHERE": json.dumps(self.where), "GO_ON": self.folder / "go-on"}
        return self._launcher.spawn([sys.executable, *arguments], env, port)

    def run(self, *parts: str) -> Instance:
        return self.python(self.write("program.py", *parts))

    def go_on(self) -> None:
        (self.folder / "go-on").touch()

    def use_exec_plugin(self, token: str, seconds: float = 0) -> None:
        """The token is good for 2 s, so the plugin runs often. Each run takes `seconds`."""
        reply = {
            "apiVersion": "client.authentication.k8s.io/v1",
            "kind": "ExecCredential",
            "status": {"token": token, "expirationTimestamp": "%s"},
        }
        script = (
            f"echo run >> {self.folder}/plugin-runs; sleep {seconds}; "
            f"printf '{json.dumps(reply)}' $(date -u -d '2 seconds' +%FT%TZ)"
        )
        plugin = {"command": "sh", "args": ["-c", script], "interactiveMode": "Never"}
        self.change_kubeconfig(user={"exec": plugin | {"apiVersion": reply["apiVersion"]}})

    @contextlib.contextmanager
    def using_oidc(self, token: str, authority):
        """The first request needs the issuer, which has a host name."""
        grants = {"first": {"id_token": token}}
        with serving(OidcIssuer, server_context(authority, self.folder), grants=grants) as issuer:
            config = {
                "idp-issuer-url": f"https://localhost:{issuer.port}",
                "idp-certificate-authority-data": embedded(authority.pem),
                "client-id": "kubernetes",
                "refresh-token": "first",
            }
            self.change_kubeconfig(user={"auth-provider": {"name": "oidc", "config": config}})
            yield

    def use_host_name(self, proxy) -> None:
        """Each new connection then needs a DNS look-up."""
        cluster = {
            "server": proxy.url.replace("127.0.0.1", "localhost"),
            "tls-server-name": "127.0.0.1",
            "certificate-authority": str(proxy.ca_file),
            "certificate-authority-data": "",
        }
        self.change_kubeconfig(cluster)

    def change_kubeconfig(self, cluster: dict | None = None, user: dict | None = None) -> None:
        config = yaml.safe_load(Path(self.where["kubeconfig"]).read_text())
        config["clusters"][0]["cluster"] |= cluster or {}
        config["users"][0]["user"] = user or config["users"][0]["user"]
        self.where["kubeconfig"] = str(self.folder / "kubeconfig")
        Path(self.where["kubeconfig"]).write_text(json.dumps(config))


def said(program: Instance, first_word: str, count: int = 1) -> list[list[str]]:
    """Wait for this many lines that start with the word, and give their other words."""

    def lines():
        words = [line.split() for line in program.output.splitlines()]
        return [rest for first, *rest in words if first == first_word]

    wait_until(lambda: len(lines()) >= count or not program.running, what=first_word)
    assert len(lines()) >= count, f"it exited with status {program.returncode}"
    return lines()


def wait_for_renewals(api, name: str, count: int = 2) -> None:
    def renewals():
        return sum(each.status == 200 for each in api.audit(verb="update", name=name))

    before = renewals()
    wait_until(lambda: renewals() >= before + count, what=f"{count} renewals of {name}")
