"""A real PostgreSQL. It listens only on a socket in a private folder."""

import contextlib
import os
import pwd
import shutil
import signal
from collections.abc import Iterator
from pathlib import Path

import psycopg
from psycopg.conninfo import make_conninfo

from lease_identity.local.workspace import Workspace
from tests.support.programs import require_program
from tests.support.waiting import wait_until

_USER = "tester"


@contextlib.contextmanager
def running_postgres() -> Iterator[str]:
    """Yields the connection string of its first database."""
    programs = _folder_of_programs()
    with contextlib.closing(Workspace()) as workspace:
        folder = workspace.folder
        data, log, prefix = folder / "data", folder / "log", _give_up_root(folder)

        def spawn(name: str, *arguments: str):
            return workspace.spawn(
                [*prefix, str(programs / name), f"-D{data}", *arguments], log, {}
            )

        setup = spawn("initdb", f"--username={_USER}", "--auth=trust", "-EUTF8", "--no-sync")
        assert setup.wait(120) == 0, log.read_text()
        server = spawn("postgres", f"-k{folder}", "--listen_addresses=", "--fsync=off")
        address = make_conninfo(host=str(folder), port=5432, user=_USER, dbname="postgres")
        try:
            wait_until(lambda: server.poll() is not None or _answers(address))
            assert server.poll() is None, log.read_text()
            yield address
        finally:
            server.send_signal(signal.SIGQUIT)  # After SIGKILL, its shared memory would stay.
            server.wait(30)


def create_database(server: str, name: str) -> str:
    """Returns its connection string."""
    with psycopg.connect(server, autocommit=True) as db:
        db.execute(f'CREATE DATABASE "{name}"')
    return make_conninfo(server, dbname=name)


def _folder_of_programs() -> Path:
    """Debian does not put the server on PATH."""
    found = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return Path(found or require_program("initdb", package="postgresql")).resolve().parent


def _give_up_root(folder: Path) -> list[str]:
    """PostgreSQL refuses to run as root. Returns the prefix for its commands."""
    if os.geteuid() != 0:
        return []
    nobody = pwd.getpwnam("nobody")
    shutil.chown(folder, nobody.pw_uid, nobody.pw_gid)
    setpriv = require_program("setpriv", package="util-linux")
    return [setpriv, f"--reuid={nobody.pw_uid}", f"--regid={nobody.pw_gid}", "--clear-groups"]


def _answers(address: str) -> bool:
    with contextlib.suppress(psycopg.OperationalError), psycopg.connect(address):
        return True
    return False
