"""One `run` process of the fleet. It has its own account, so that we can identify its requests."""

import json
from pathlib import Path

from tests.support.api import RUN_VERBS, AdminApi
from tests.support.certificates import Pair
from tests.support.instance import Instance

# At one second, a machine that is busy with other tests still keeps every deadline.
INTERVAL = 1.0
DURATION = 5 * INTERVAL


class Member:
    instance: Instance

    def __init__(self, name: str, api: AdminApi, folder: Path) -> None:
        self.name = name
        self.folder = folder / name
        self.folder.mkdir()
        self.account = api.create_account(RUN_VERBS, name)
        self.token = self.account.token
        self.secrets = {self.token}  # None of them may appear in its log.
        # How it is started. A test may change these first.
        self.cluster = {"server": api.plane.url, "certificate-authority": str(api.plane.ca_file)}
        self.user: dict | None = {"token": self.token}  # None: it gets no kubeconfig.
        self.env: dict[str, object] = {}
        self.prefix: list[object] = []
        self.started_at = 0  # In its log.

    def __repr__(self) -> str:
        return self.name

    @property
    def lease(self) -> str:
        return self.instance.lease_name

    @property
    def new_log(self) -> str:
        """What it has logged after startup. On a busy machine, startup can log extra warnings."""
        return self.instance.log[self.started_at :]

    def write(self, name: str, text: str) -> Path:
        """Replace one of its files in one step."""
        draft = self.folder / f"{name}.new"
        draft.write_text(text)
        return draft.replace(self.folder / name)

    def use_certificate(self, pair: Pair) -> None:
        """Before the member starts, this sets its login. Afterwards, this replaces the files."""
        self.secrets.update(pair.key.splitlines()[1:-1])
        self.user = {
            "client-certificate": str(self.write("client.crt", pair.certificate)),
            "client-key": str(self.write("client.key", pair.key)),
        }

    def write_kubeconfig(self) -> Path | None:
        if self.user is None:
            return None
        config = {
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": self.cluster}],
            "users": [{"name": "test", "user": self.user}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        return self.write("kubeconfig", json.dumps(config))
