"""Minutes at short intervals, with members coming and going and the apiserver restarting."""

import re
import signal
import sys
import time
from statistics import median

import psutil

from benchmarks import rig
from benchmarks.rig import Row
from lease_identity.local import ControlPlane
from tests.support.instance import Instance
from tests.support.waiting import wait_for_value, wait_until

SECONDS = 180
# Takes the place of `python -m lease_identity`, and prints its number of tasks on SIGUSR1.
_COUNTING_TASKS = """
import asyncio, gc, signal, sys
from lease_identity.cli.main import main
def count(*_):
    tasks = [each for each in gc.get_objects() if type(each) is asyncio.Task and not each.done()]
    print(len(tasks), flush=True)
signal.signal(signal.SIGUSR1, count)
del sys.argv[1:4]
main()
"""
# The growth from the first third to the last that still counts as flat.
_SLACK = {"memory (MB)": 2, "tasks": 2, "threads": 1, "sockets": 2, "series": 0}


def measure(plane: ControlPlane) -> list[Row]:
    samples = []
    with rig.namespace(plane) as (api, launcher):
        timings = {"renew_interval": "250ms", "lease_duration": "1s"}
        instance = launcher.start(prefix=[sys.executable, "-c", _COUNTING_TASKS], **timings)
        end = time.monotonic() + SECONDS
        while time.monotonic() < end:
            leaving, crashing = (launcher.start("hold", **timings) for _ in range(2))
            leaving.wait_ready()
            crashing.wait_ready()
            rig.seed(api, 100, duration=1)
            leaving.terminate()
            crashing.kill()
            plane.stop_apiserver()
            plane.start_apiserver()
            wait_for_value(api.lease_names, {instance.lease_name})
            samples.append(_sample(instance.wait_ready()))

    third = len(samples) // 3
    rows = []
    for (what, slack), values in zip(_SLACK.items(), zip(*samples, strict=True), strict=True):
        first, last = median(values[:third]), median(values[-third:])
        title = f"Soak, {len(samples)} restarts: {what}"
        rows.append(Row(title, f"{first:.4g} to {last:.4g}", "flat", last - first <= slack))
    return rows


def _sample(instance: Instance) -> tuple[float, ...]:
    time.sleep(0.5)  # The watch may still be reconnecting.
    printed = len(instance.output)
    instance.send_signal(signal.SIGUSR1)
    tasks = wait_until(lambda: re.match(r"(\d+)\n", instance.output[printed:]))[1]
    process = psutil.Process(instance.pid)
    return (
        rig.memory_mb(instance),
        int(tasks),
        process.num_threads(),
        len(process.net_connections("all")),
        len(instance.metrics()),
    )
