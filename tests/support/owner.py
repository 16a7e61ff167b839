"""A member that records what it owns: `python owner.py STYLE KEYS RECORDS SETTINGS`.

SETTINGS are the keywords of `Identity`, as JSON. SIGUSR1 drains it, and SIGTERM ends it cleanly.
Each line in the file RECORDS has the time before and after it looked, on a clock that all processes
share. Then come the keys that it owned, as `KEY`, or as `KEY=TOKEN` for a claim that was not lost.
It also prints `wanted KEY` and `lost KEY`. Release 0.2 can run the style `owns`.
"""

import asyncio
import contextlib
import json
import os
import select
import signal
import sys
import threading
import time

import lease_identity

FINISH_SECONDS = 0.2  # Work goes on after its key is wanted, so a new owner that is early shows.

style, count, path, settings = sys.argv[1:]
keys = [*map(str, range(int(count)))]
me = lease_identity.Identity(**json.loads(settings))
group = lease_identity.Group(identity=me)
records = os.open(path, os.O_WRONLY | os.O_APPEND)
claims, lock = set(), threading.Lock()
is_stopping = False


def say(word, key):
    os.write(1, f"{word} {key}\n".encode())


def sleep(seconds):
    select.select([], [], [], seconds)  # `time.sleep` fails under faketime.


def record(look):
    with lock:
        before, owned, after = time.monotonic(), look(), time.monotonic()
        os.write(records, f"{before} {after} {' '.join(owned)}\n".encode())


def claimed():
    return [f"{each.key}={each.token}" for each in claims.copy() if not each.lost]


def keep_recording(look):
    while not is_stopping or claims:
        record(look)
        sleep(0.03)


@contextlib.contextmanager
def recording(claim):
    claims.add(claim)
    record(claimed)
    try:
        yield
    finally:
        record(claimed)
        claims.remove(claim)
        if claim.lost:
            say("lost", claim.key)


def work_in_a_thread(key, claim):
    with recording(claim):
        claim.wait_until_wanted()
        sleep(FINISH_SECONDS)


async def work(key, claim):
    with recording(claim):
        await claim.until_wanted()
        if not claim.lost:
            say("wanted", key)
        await asyncio.sleep(3600 if style == "stubborn" else FINISH_SECONDS)


async def keep_claiming(key):
    while not is_stopping:
        with contextlib.suppress(TimeoutError, lease_identity.KeyLost):
            async with group.claim(key, timeout=1) as claim:
                await work(key, claim)


async def run_async():
    if style == "tasks":
        await group.run_per_key(keys, work, finish_within=10)
    else:
        await asyncio.gather(*map(keep_claiming, keys))


def stop(*_):
    global is_stopping
    is_stopping = True
    me.drain()


signal.signal(signal.SIGUSR1, lambda *_: me.drain())
signal.signal(signal.SIGTERM, stop)
with me, group:
    print("Lease", me.name, "with", lease_identity.__file__, file=sys.stderr)
    if style == "owns":
        keep_recording(lambda: [*filter(group.owns, keys)])
    else:
        threading.Thread(target=keep_recording, args=[claimed], daemon=True).start()
        if style == "threads":
            group.run_per_key(keys, work_in_a_thread, finish_within=10)
        else:
            asyncio.run(run_async())
