"""`python shards.py SHARE_WORK_PY NAMESPACE`: it prints records as the other two examples do."""

import asyncio
import runpy
import sys
import time


async def work(shard, claim):
    while not claim.wanted:
        began_at = time.time()
        await asyncio.sleep(0.1)
        record = f"{shard} token {claim.token} from {began_at} to {time.time()}"
        if not claim.lost:
            print(record, flush=True)


main = runpy.run_path(sys.argv[1])["main"]
main.__globals__["work"] = work
asyncio.run(main(sys.argv[2]))
