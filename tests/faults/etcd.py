"""Faults in etcd's storage, caused and fixed as an administrator would do it."""

import base64
import contextlib
import http.client
import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import psutil

from lease_identity.local import ControlPlane
from tests.support.programs import not_tested

_BALLAST = base64.b64encode(b"/ballast").decode()
_MEGABYTE = base64.b64encode(bytes(2**20)).decode()


@contextlib.contextmanager
def out_of_space(plane: ControlPlane) -> Iterator[None]:
    try:
        for _ in range(100):
            reply = _call(plane, "kv/put", key=_BALLAST, value=_MEGABYTE)
            if "message" in reply:
                break
        assert "space exceeded" in reply.get("message", ""), reply
        # The alarm refuses writes until it is disarmed. A file that is over the quota would also
        # refuse deletions, which is the harmless case, so free the space first.
        revision = _call(plane, "kv/deleterange", key=_BALLAST)["header"]["revision"]
        _call(plane, "kv/compaction", revision=revision, physical=True)
        _call(plane, "maintenance/defragment")
        yield
    finally:
        for alarm in _call(plane, "maintenance/alarm", action="GET").get("alarms", ()):
            _call(plane, "maintenance/alarm", action="DEACTIVATE", **alarm)


def require_lists_from_the_cache(plane: ControlPlane) -> None:
    version = _call(plane, "maintenance/status")["version"]
    if tuple(map(int, version.split(".")[:3])) < (3, 5, 13):
        not_tested(f"etcd is {version}; use KUBEBUILDER_ASSETS=$(.ci/etcd-3.5) for 3.5")


def take_backup(plane: ControlPlane, backup: Path) -> None:
    """A copy of the data as a crash would leave it."""
    etcd = psutil.Process(plane.etcd_pid)
    etcd.suspend()
    try:
        shutil.copytree(_data_folder(plane), backup)
    finally:
        etcd.resume()


def restore(plane: ControlPlane, backup: Path) -> None:
    folder, etcd = _data_folder(plane), plane.etcd
    etcd.stop()
    shutil.rmtree(folder)
    shutil.copytree(backup, folder)
    etcd.start()


def _data_folder(plane: ControlPlane) -> Path:
    flags = dict(word.partition("=")[::2] for word in psutil.Process(plane.etcd_pid).cmdline())
    return Path(flags["--data-dir"])


def _call(plane: ControlPlane, method: str, **body: object) -> dict:
    connection = http.client.HTTPConnection(urlsplit(plane.etcd_url).netloc, timeout=60)
    with contextlib.closing(connection):
        connection.request("POST", f"/v3/{method}", json.dumps(body))
        return json.loads(connection.getresponse().read())
