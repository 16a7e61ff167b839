"""One stay inside an `Identity`'s block: the holder's loops, in their thread."""

import asyncio
from concurrent.futures import Future

from lease_identity.app.supervisor import LoopDied, supervised
from lease_identity.app.threads import latch, run_in_thread
from lease_identity.core.durations import format_duration
from lease_identity.core.renewals import HolderState
from lease_identity.loops.loop import log
from lease_identity.loops.parts import Parts


class Tenure:
    def __init__(self, parts: Parts, timeout: float | None) -> None:
        self.held = latch()
        self._parts = parts
        self._timeout = timeout
        self._stop = latch()
        self.ended = run_in_thread("lease-identity", self._hold)

    def end(self) -> Future[None]:
        if not self._stop.done():
            self._stop.set_result(None)
        return self.ended

    async def _hold(self) -> None:
        async with supervised(self._parts.loops) as supervisor:
            entry = asyncio.create_task(self._announce_the_lease())
            try:
                await supervisor.guard(asyncio.wrap_future(self._stop))
            except LoopDied as bug:
                log.critical("a bug has ended the heartbeat", exc_info=True)
                if not self.held.done():
                    self.held.set_exception(bug)
                raise
            finally:
                entry.cancel()

    async def _announce_the_lease(self) -> None:
        heartbeat, prober = self._parts.heartbeat, self._parts.prober
        assert heartbeat is not None
        try:
            async with asyncio.timeout(self._timeout):
                while heartbeat.renewals.state is not HolderState.HOLDING:
                    await heartbeat.beat.wait()
        except TimeoutError:
            cause = str(heartbeat.trouble.error or "the API has not answered")
            if prober is not None and not prober.healthy:
                cause = f"the probe fails: {prober.problem or 'it has not answered'}"
            waited = format_duration(self._timeout or 0)
            self.held.set_exception(TimeoutError(f"no Lease after {waited}: {cause}"))
        else:
            self.held.set_result(None)
