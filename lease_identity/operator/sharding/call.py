"""One call of the operator's function, sync or async, under a claim."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import math
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, Self

import kopf

from lease_identity.operator.sharding.replica import Replica
from lease_identity.ownership.claim import Claim, hold_of
from lease_identity.ownership.waits import until, wait_async
from lease_identity.runtime import timing

Handler = Callable[..., Any]


def innermost(function: Handler) -> Handler:
    """kopf takes a handler's id, and whether it is async, from this function."""
    while isinstance(function, functools.partial) or hasattr(function, "__wrapped__"):
        function = (
            function.func if isinstance(function, functools.partial) else function.__wrapped__
        )
    return function


class Call:
    def __init__(
        self, replica: Replica, claim: Claim, function: Handler, kwargs: dict[str, Any]
    ) -> None:
        self.context = contextvars.copy_context()
        self.was_cut_short = False
        self._replica, self._claim = replica, claim
        self._thread: Future[Any] | None = None
        self.outcome: asyncio.Future[Any]
        call = functools.partial(function, **kwargs)
        if inspect.iscoroutinefunction(innermost(function)):
            self.outcome = asyncio.create_task(_awaited(call), context=self.context)
        else:
            self._thread = replica.settings.execution.executor.submit(self.context.run, call)
            self.outcome = asyncio.wrap_future(self._thread)
        # If nothing reads its error, asyncio would log it.
        self.outcome.add_done_callback(lambda done: done.cancelled() or done.exception())

    async def wait(self, *, may_withdraw: bool, stop: "StopFlag | None" = None) -> None:
        """Until it has ended. If the key is wanted, only a call with a `stop` must end soon."""
        watching = asyncio.create_task(self._watch_the_claim(may_withdraw, stop))
        try:
            await asyncio.wait([self.outcome])
        except asyncio.CancelledError:
            # After 2 s, kopf's stop would cancel it, and the next owner would have to do it again.
            if stop is None and self._replica.is_stopping:
                await asyncio.wait([self.outcome], timeout=timing.WORK_AFTER_SIGTERM_SECONDS)
                if self.outcome.done() and (task := asyncio.current_task()):
                    task.uncancel()
                    return
            self._cancel()
            await asyncio.wait([self.outcome])  # The key must stay until a thread has ended too.
            raise
        finally:
            watching.cancel()

    async def _watch_the_claim(self, may_withdraw: bool, stop: "StopFlag | None") -> None:
        claim, seconds = self._claim, math.inf
        await claim.until_wanted()
        if may_withdraw and self._thread is not None:
            self._cancel()  # Only if it still waits for a free thread.
        if stop is not None:
            stop.set()
            seconds = self._replica.holdings.grace
        await wait_async(until(lambda: claim.lost, hold_of(claim).changed, seconds))
        self._cancel()

    def _cancel(self) -> None:
        self.was_cut_short |= (self._thread or self.outcome).cancel()


async def _awaited(call: Callable[[], Awaitable[Any]]) -> Any:
    return await call()


class StopFlag:
    """The `stopped` of a timer or a daemon. It is also set when the key has to move."""

    def __init__(self, stopped: kopf.DaemonStopped) -> None:
        self.was_seen = False
        self._stopped = stopped
        self._for_threads, self._for_tasks = threading.Event(), asyncio.Event()
        self._loop_thread = threading.get_ident()

    def set(self) -> None:
        self._for_threads.set()
        self._for_tasks.set()

    def is_set(self) -> bool:
        self.was_seen |= (is_set := self._for_threads.is_set())
        return is_set or self._stopped.is_set()

    def __bool__(self) -> bool:
        return self.is_set()

    @property
    def reason(self) -> kopf.DaemonStoppingReason | None:
        moves = kopf.DaemonStoppingReason.OPERATOR_PAUSING if self.is_set() else None
        return self._stopped.reason or moves

    def wait(self, timeout: float | None = None) -> "Self | Awaitable[Self]":
        if threading.get_ident() == self._loop_thread:
            return self._wait(timeout)
        self.was_seen |= self._for_threads.wait(timeout)
        return self

    async def _wait(self, timeout: float | None) -> Self:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                self.was_seen = await self._for_tasks.wait()
        return self
