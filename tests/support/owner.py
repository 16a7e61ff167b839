"""A member that records what it owns: `python owner.py NAMESPACE INTERVAL KEYS`.

SIGUSR1 drains it, and SIGTERM ends it cleanly. Each line has the time before and after it asked,
on a clock that all processes share, and then the keys that it owned.
"""

import select
import signal
import sys
import time

from lease_identity import Group, Identity

if __name__ == "__main__":
    namespace, interval, count = sys.argv[1:]
    me = Identity(namespace=namespace, renew_interval=interval)
    signal.signal(signal.SIGUSR1, lambda *_: me.drain())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with me, Group(identity=me) as group:
        print("Lease", me.name, file=sys.stderr)
        while True:
            before = time.monotonic()
            keys = [key for key in map(str, range(int(count))) if group.owns(key)]
            print(before, time.monotonic(), *keys, flush=True)
            select.select([], [], [], 0.02)  # `time.sleep` fails under faketime.
