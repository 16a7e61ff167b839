"""Split twelve shards among the live copies of this program. Start several, and stop some.

    python examples/share_work.py [NAMESPACE]

Membership is not a lock: just after a change, two copies may both think that they own a shard.
"""

import argparse
import asyncio
import contextlib
import hashlib
import signal

from lease_identity import Identity, State, watch_members

SHARDS = range(12)


def owner(shard: int, names: list[str]) -> str | None:
    """Rendezvous hashing: when a member joins or leaves, only its own shards move."""
    return max(
        names, key=lambda name: hashlib.sha256(f"{name}/{shard}".encode()).digest(), default=None
    )


async def work(namespace: str) -> None:
    async with Identity(group="workers", namespace=namespace, renew_interval="1s") as me:
        async for members in watch_members(
            group="workers", namespace=namespace, renew_interval="1s"
        ):
            live = [member.name for member in members if member.state is State.LIVE]
            mine = [shard for shard in SHARDS if owner(shard, live) == me.name]
            print(f"{len(live)} live; my shards: {mine}", flush=True)


async def main(namespace: str) -> None:
    # Cancelling exits the block and releases the Lease, so the others take over immediately.
    working = asyncio.create_task(work(namespace))
    loop = asyncio.get_running_loop()
    for number in (signal.SIGINT, signal.SIGTERM):  # Windows has no `loop.add_signal_handler`.
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(working.cancel))
    with contextlib.suppress(asyncio.CancelledError):
        await working


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Split shards among the live copies.")
    parser.add_argument("namespace", nargs="?", default="kube-apiserver-lease")
    asyncio.run(main(parser.parse_args().namespace))
