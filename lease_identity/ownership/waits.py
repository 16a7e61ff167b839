"""One way to wait for a condition, for threads and for asyncio."""

import contextlib
import math
from collections.abc import Callable, Generator
from concurrent.futures import Future

from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.manager_thread import wait_for, wait_for_async
from lease_identity.runtime.threads import Bell

# Each step is something to wait for, and for how long at most.
Waits = Generator[tuple[Future[None], float | None], None, None]


def until(is_done: Callable[[], bool], bell: Bell, seconds: float) -> Waits:
    ends_at = monotonic() + seconds
    while True:
        with bell.listening() as rung:
            if is_done() or (left := ends_at - monotonic()) <= 0:
                return
            yield rung, None if left == math.inf else left


def wait(waits: Waits) -> None:
    with contextlib.closing(waits):
        for each in waits:
            wait_for(*each)


async def wait_async(waits: Waits) -> None:
    with contextlib.closing(waits):
        for each in waits:
            await wait_for_async(*each)
