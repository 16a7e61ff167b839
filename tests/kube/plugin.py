"""A credential plugin for the tests."""

import json
from datetime import UTC, datetime, timedelta

import psutil

API_VERSION = "client.authentication.k8s.io/v1"


class Plugin:
    """A shell script beside the kubeconfig. It runs `first`, and then prints its answer."""

    def __init__(self, folder, write) -> None:
        self.folder = folder
        self._write = write

    def kubeconfig(self, first="", cluster=None, **config):
        script = self.folder / "plugin"
        script.write_text(f'#!/bin/sh\ncd "${{0%/*}}"\necho >> runs\n{first}\ncat answer\n')
        script.chmod(0o755)
        base = {"apiVersion": API_VERSION, "command": "./plugin", "interactiveMode": "Never"}
        return self._write({"exec": base | config}, cluster)

    def answer(self, lifetime=None, **status):
        if lifetime is not None:
            expiry = datetime.now(UTC) + timedelta(seconds=lifetime)
            status["expirationTimestamp"] = expiry.isoformat().replace("+00:00", "Z")
        document = {"apiVersion": API_VERSION, "kind": "ExecCredential", "status": status}
        (self.folder / "draft").write_text(json.dumps(document))
        (self.folder / "draft").replace(self.folder / "answer")

    @property
    def runs(self) -> int:
        file = self.folder / "runs"
        return len(file.read_text()) if file.exists() else 0

    def child_is_gone(self) -> bool:
        try:
            child = psutil.Process(int((self.folder / "child").read_text()))
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True
