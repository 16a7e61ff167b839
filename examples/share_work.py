"""Split twelve shards among the copies of this program. Start several, and stop some.

    python examples/share_work.py [NAMESPACE]

A shard never has two owners. This is not fencing: ask `owns()` again before each piece of work.
"""

import argparse
import asyncio
import contextlib
import signal

from lease_identity import Group, Identity

SHARDS = range(12)


async def work(namespace: str) -> None:
    me = Identity(group="workers", namespace=namespace, renew_interval="1s")
    async with me, Group(identity=me) as group:
        async for _ in group.ownership_changes():
            mine = [shard for shard in SHARDS if group.owns(f"shard-{shard}")]
            print(f"my shards: {mine}", flush=True)


async def main(namespace: str) -> None:
    # Cancelling leaves the block, which gives the shards to the others at once.
    working = asyncio.create_task(work(namespace))
    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):  # Windows has no `loop.add_signal_handler`.
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(working.cancel))
    with contextlib.suppress(asyncio.CancelledError):
        await working


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Split shards among the copies of this program.")
    parser.add_argument("namespace", nargs="?", default="kube-apiserver-lease")
    asyncio.run(main(parser.parse_args().namespace))
