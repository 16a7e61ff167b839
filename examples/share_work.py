"""Split twelve shards among the copies of this program. Start several, and stop some.

    python examples/share_work.py [NAMESPACE]

A shard never has two owners. But a paused process can act late: see fenced_write.py.
"""

import argparse
import asyncio
import signal

from lease_identity import Claim, Group, Identity

SHARDS = {f"shard-{number}": number for number in range(12)}
mine: set[int] = set()


async def work(shard: str, claim: Claim) -> None:
    mine.add(SHARDS[shard])
    print(f"my shards: {sorted(mine)}", flush=True)
    try:
        while not claim.wanted:
            await asyncio.sleep(0.1)  # One piece of work. The shard stays here until it is done.
    finally:
        mine.remove(SHARDS[shard])
        print(f"my shards: {sorted(mine)}", flush=True)


async def main(namespace: str) -> None:
    me = Identity(group="workers", namespace=namespace, renew_interval="1s")
    async with me, Group(identity=me) as group:
        # After a drain, each task finishes and hands its shard over. Then `run_per_key` returns.
        for number in (signal.SIGINT, signal.SIGTERM):  # Windows has no `loop.add_signal_handler`.
            signal.signal(number, lambda *_: me.drain())
        await group.run_per_key(SHARDS, work)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Split shards among the copies of this program.")
    parser.add_argument("namespace", nargs="?", default="kube-apiserver-lease")
    asyncio.run(main(parser.parse_args().namespace))
