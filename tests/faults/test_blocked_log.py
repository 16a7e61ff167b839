"""A command whose stderr takes nothing: it is a full pipe or a full disk, or it is closed."""

import contextlib
import json
import os
import re
import signal
import sys

import pytest

from tests.faults.hosts import wait_for_renewals
from tests.support.waiting import wait_for_value, wait_until

EXIT_SECONDS = 5
TIMINGS = {"renew_interval": "1s", "lease_duration": "5s"}

# Takes the place of `python -m lease_identity`. At SIGUSR1, the event loop of the heartbeat makes
# every kind of noise that does not come from our own logger.
NOISY = """
import asyncio, logging, signal, sys, warnings
from lease_identity.cli.main import main
from lease_identity.hold.heartbeat import Heartbeat

class Broken:
    def __del__(self):
        raise ValueError("noise from a finalizer")

def make_noise():
    warnings.warn("noise from a warning")
    logging.getLogger("other").error("noise from another library")
    Broken()
    raise ValueError("noise from asyncio")

async def run(self, run=Heartbeat.run):
    loops.append(asyncio.get_running_loop())
    await run(self)

loops, Heartbeat.run = [], run
logging.getLogger("py.warnings").setLevel("WARNING")
signal.signal(signal.SIGUSR1, lambda *_: loops[0].call_soon_threadsafe(make_noise))
del sys.argv[1:4]
main()
"""


class FullPipe:
    def __init__(self, path):
        os.mkfifo(path)
        self.path = path
        self._end = os.open(path, os.O_RDWR | os.O_NONBLOCK)
        self._read = b""
        with contextlib.suppress(BlockingIOError):
            while True:
                os.write(self._end, b"\n" * 4096)

    def read(self):
        """Empty the pipe, and give all JSON lines so far."""
        with contextlib.suppress(BlockingIOError):
            while True:
                self._read += os.read(self._end, 2**16)
        return [json.loads(line) for line in self._read.split(b"\n")[:-1] if line]

    def events(self):
        return [line.get("event") for line in self.read()]

    def close(self):
        os.close(self._end)


@pytest.fixture
def pipe(tmp_path):
    with contextlib.closing(FullPipe(tmp_path / "stderr")) as pipe:
        yield pipe


def stderr_to(path):
    return ["sh", "-c", f'exec "$@" 2>{path}', "sh"]


def lose_and_recreate_the_lease(api):
    """It logs a warning."""
    [name] = wait_until(api.lease_names)
    api.delete_lease(name)
    wait_until(api.lease_names)
    wait_for_renewals(api, name)


@pytest.mark.parametrize("command", ["run", "hold"])
def test_a_full_pipe_stops_neither_renewals_nor_livez_nor_sigterm(api, start, pipe, command):
    instance = start(command, prefix=stderr_to(pipe.path), log_level="debug", **TIMINGS)
    instance.wait_ready()
    lose_and_recreate_the_lease(api)
    assert instance.get("/livez")[0] == 200
    assert instance.terminate(EXIT_SECONDS) == 0
    assert api.lease_names() == set()


@pytest.mark.parametrize("blocking", [True, False], ids=["blocking", "non-blocking"])
def test_every_kind_of_line_waits_and_is_written_in_order_at_exit(api, start, pipe, blocking):
    program = f"import os; os.set_blocking(2, {blocking})\n{NOISY}"
    prefix = [*stderr_to(pipe.path), sys.executable, "-c", program]
    instance = start("hold", prefix=prefix, log_format="json", **TIMINGS).wait_ready()
    instance.send_signal(signal.SIGUSR1)
    wait_for_renewals(api, *api.lease_names(), 1)
    lose_and_recreate_the_lease(api)

    instance.send_signal(signal.SIGTERM)
    wait_for_value(api.lease_names, set())
    wait_until(lambda: pipe.read() and not instance.running)
    assert instance.returncode == 0
    kinds = "a warning|another library|a finalizer|asyncio"
    lines = [json.dumps(line) for line in pipe.read()]
    found = [re.search(f"started|noise from ({kinds})|recreated|released", each) for each in lines]
    assert [match[1] or match[0] for match in found if match] == [
        "started",
        *kinds.split("|"),
        "recreated",
        "released",
    ]


def test_dropped_lines_are_counted_and_reported_once(api, start, pipe):
    """A dry run logs one line for each Lease."""
    api.create_leases(1200, age=7200)
    flags = {"gc": "dry-run", "log_format": "json", **TIMINGS}
    instance = start(prefix=stderr_to(pipe.path), **flags).wait_ready()
    wait_for_value(lambda: instance.metric("gc_deletions_total", result="dry_run"), 1200, 60)
    assert instance.metric("log_lines_dropped_total") >= 200

    wait_until(lambda: "log_dropped" in pipe.events())
    dropped = instance.metric("log_lines_dropped_total")
    assert instance.terminate(EXIT_SECONDS) == 0
    [report] = [line for line in pipe.read() if line.get("event") == "log_dropped"]
    assert report["message"].startswith(f"dropped {dropped:.0f} log lines, ")
    assert pipe.events().index("log_dropped") == 1001  # One in the write, and 1,000 in the queue.
    assert "released" in pipe.events()


def test_a_log_that_works_loses_no_line_of_a_burst(start, api):
    api.create_leases(1200, age=7200)
    instance = start(gc="dry-run", log_format="json", **TIMINGS).wait_ready()
    wait_for_value(lambda: instance.metric("gc_deletions_total", result="dry_run"), 1200, 60)
    assert instance.metric("log_lines_dropped_total") == 0
    assert instance.terminate() == 0
    assert instance.events.count("dry_run") == 1200


@pytest.mark.parametrize("target", ["/dev/full", "&-"], ids=["full disk", "no stderr"])
def test_a_log_that_cannot_be_written(api, start, target):
    instance = start("hold", prefix=stderr_to(target), **TIMINGS).wait_ready()
    lose_and_recreate_the_lease(api)
    if target == "/dev/full":
        assert instance.metric("log_lines_dropped_total") >= 2
    assert instance.terminate(EXIT_SECONDS) == 0
    assert api.lease_names() == set()
