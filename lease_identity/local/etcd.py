"""A single etcd member."""

import contextlib
import http.client
import os
import platform
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from lease_identity.local.ports import LOOPBACK
from lease_identity.local.server import Server
from lease_identity.local.workspace import Workspace


class Etcd(Server):
    def __init__(self, workspace: Workspace, binary: Path, flags: Sequence[str]) -> None:
        super().__init__("etcd", workspace)
        self._binary = binary
        self._flags = flags
        self._member_name = uuid.uuid4().hex

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    def _command(self) -> list[str]:
        return [
            str(self._binary),
            f"--name={self._member_name}",
            f"--data-dir={self._workspace.folder / 'etcd'}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls=http://{LOOPBACK}:0",
            # The data is thrown away, and a busy disk would slow down every write.
            "--unsafe-no-fsync",
            *self._flags,
        ]

    def _environment(self) -> Mapping[str, str]:
        # etcd refuses to start if a variable and a flag set the same thing.
        kept = {name: value for name, value in os.environ.items() if not name.startswith("ETCD_")}
        if platform.machine() in ("aarch64", "arm64"):
            kept["ETCD_UNSUPPORTED_ARCH"] = "arm64"  # etcd 3.4 does not start there without it
        return kept

    def _is_ready(self) -> bool:
        connection = http.client.HTTPConnection(LOOPBACK, self.port, timeout=2)
        try:
            with contextlib.closing(connection):
                connection.request("POST", "/v3/cluster/member/list", "{}")
                return self._member_name.encode() in connection.getresponse().read()
        except (OSError, http.client.HTTPException):
            return False
