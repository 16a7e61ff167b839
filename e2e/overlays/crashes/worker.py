"""A program that holds its own Lease. After SIGUSR1 it takes memory until it is killed."""

import signal
import sys
import time

from lease_identity import Identity

signal.signal(signal.SIGTERM, lambda *_: sys.exit())
signal.signal(signal.SIGUSR1, lambda *_: [b"x" * 2**20 for _ in range(1024)])
time.sleep(4)  # As a real server does. Otherwise a restart could hide a crash from the count.
with Identity.from_env():
    while True:
        signal.pause()
