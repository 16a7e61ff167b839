"""A command for `exec` that records when it runs: `python job.py RECORDS KEY [TRAIT]...`.

The records are those of owner.py. It prints `started PID`, and `got PID SIGNAL`. After SIGTERM it
works for a moment, and exits with status 3. If it is `stubborn`, it does not exit. As a `parent`,
it has a stubborn child that records too, and that has detached itself like a daemon.
"""

import os
import signal
import sys
import time

FINISH_SECONDS = 0.2

path, key, *traits = sys.argv[1:]
records = os.open(path, os.O_WRONLY | os.O_APPEND)
claim = f"{key}={os.environ['LEASE_FENCING_TOKEN']}"
ends_at = time.monotonic() + 240  # Even if the test fails.


def receive(number, _):
    global ends_at
    os.write(1, f"got {os.getpid()} {signal.Signals(number).name}\n".encode())
    if number == signal.SIGTERM and "stubborn" not in traits:
        ends_at = min(ends_at, time.monotonic() + FINISH_SECONDS)


for name in ("TERM", "INT", "QUIT", "HUP", "USR1", "USR2", "ALRM", "WINCH"):
    signal.signal(signal.Signals[f"SIG{name}"], receive)

role = "started"
if "parent" in traits:
    if child := os.fork():
        os.waitpid(child, 0)
    else:
        os.setsid()
        if os.fork():
            os._exit(0)
        role, traits = "detached", ["stubborn"]

os.write(1, f"{role} {os.getpid()}\n".encode())
while (now := time.monotonic()) < ends_at:
    os.write(records, f"{now} {now} {claim}\n".encode())
    time.sleep(0.02)
sys.exit(3)
