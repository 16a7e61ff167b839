"""A program that owns a folder and a process group, and removes both when its parent is done.

This is a separate process because a parent that is killed cannot clean up. It prints the group's
id and the folder as one JSON line. It then waits for input, the end of input, or its parent's exit.
"""

import contextlib
import json
import os
import select
import shutil
import signal
import sys
import tempfile
import time


def found_process_group() -> int:
    """Fork an idle leader, so that the group's id cannot be reused while no server runs."""
    janitor_alive, held_open = os.pipe()
    leader = os.fork()
    if leader == 0:
        os.close(held_open)
        os.close(sys.stdout.fileno())
        os.read(janitor_alive, 1)
        os._exit(0)
    os.setpgid(leader, leader)
    return leader


def wait_for_dismissal(parent: int) -> None:
    # A fork of the parent keeps our input open, so waiting for the end of input is not enough.
    while os.getppid() == parent:
        if select.select([sys.stdin], [], [], 0.5)[0]:
            return


def remove_folder(folder: str) -> None:
    # A server that was just killed may still finish creating a file.
    for _ in range(50):
        shutil.rmtree(folder, ignore_errors=True)
        if not os.path.lexists(folder):
            return
        time.sleep(0.1)


def main(parent: int, temp_root: str) -> None:
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    group = found_process_group()
    folder = tempfile.mkdtemp(prefix="lease-identity-", dir=temp_root)
    try:
        with contextlib.suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), json.dumps([group, folder]).encode() + b"\n")
            wait_for_dismissal(parent)
    finally:
        # SIGKILL also ends a stopped process, and none of the data is needed.
        os.killpg(group, signal.SIGKILL)
        os.waitpid(group, 0)
        remove_folder(folder)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
