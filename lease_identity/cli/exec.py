"""`lease-identity exec`."""

import os
import shutil
import signal
import sys
from pathlib import Path
from typing import Any

import click

from lease_identity.cli import options
from lease_identity.cli.options import DaemonSettings, start_daemon
from lease_identity.library.settings import CommandSettings
from lease_identity.runtime.text import quoted
from lease_identity.status.terminal import warn

# The command starts only after the Lease exists, so nothing could answer a probe before that.
_NOT_FOR_A_COMMAND = [
    *(name for name in CommandSettings.declared if name.startswith("probe")),
    *("server_container", "members_listen", "socket"),
]
# Read now, because `main` replaces their handlers. A script's background job ignores SIGINT.
_WAS_IGNORED = {v: signal.getsignal(v) == signal.SIG_IGN for v in (signal.SIGTERM, signal.SIGINT)}


class ExecSettings(CommandSettings, DaemonSettings):
    pass


@options.command(
    ExecSettings,
    without=_NOT_FOR_A_COMMAND,
    name="exec",
    context_settings={"allow_interspersed_args": False},
    short_help="Run a command only while this member owns a key.",
    epilog=options.examples(
        "exec -n shop --group scheduler --key leader -- python scheduler.py",
        "exec -n shop --group jobs --key backup -- sh -c 'backup --fence $LEASE_FENCING_TOKEN'",
    ),
)
@click.argument("command", nargs=-1, type=click.UNPROCESSED)
def exec_command(command: tuple[str, ...], **flags: Any) -> int:
    """Hold a Lease, wait for the key, run COMMAND, and exit with its status.

    Only one copy runs the command at a time. Its token is in LEASE_FENCING_TOKEN. If the key is
    about to be lost, the command is stopped, and is started again when the key is back.
    """
    if sys.platform == "win32":
        raise click.UsageError("exec needs Linux or macOS; on Windows, use `hold --take-keys`")
    for number, was_ignored in _WAS_IGNORED.items():  # Until the Lease can exist.
        signal.signal(number, signal.SIG_IGN if was_ignored else lambda n, _: os._exit(128 + n))
    settings = ExecSettings.where_set(**flags)
    _check_command(command)

    from lease_identity.library.assembly import command_manager
    from lease_identity.ownership.command.process import run_command
    from lease_identity.runtime.manager_thread import ManagerThread

    manager, runner = command_manager(start_daemon(settings), settings, command)
    return run_command(ManagerThread(manager), runner)


def _check_command(command: tuple[str, ...]) -> None:
    from lease_identity.ownership.command.guardian import NOT_EXECUTABLE, NOT_FOUND

    if not command:
        raise click.UsageError("the command is missing; put it after `--`")
    if shutil.which(program := command[0]) is None:
        exists = Path(program).exists() if os.sep in program else shutil.which(program, os.F_OK)
        cause = "it is not an executable file" if exists else "it was not found"
        warn(f"error: cannot run {quoted(program)}: {cause}")
        sys.exit(NOT_EXECUTABLE if exists else NOT_FOUND)
