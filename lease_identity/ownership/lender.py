"""Claims for another process. It cannot be told that a claim is lost, so each answer is a promise.

A promise ends no later than our share, and the key stays here until it has ended. If this process
dies, the others wait for the end of that share.
"""

import asyncio
import math
from concurrent.futures import Future
from typing import NamedTuple

from lease_identity.hold.heartbeat import Heartbeat
from lease_identity.kube.cluster import Cluster
from lease_identity.lease.key_report import MOST_HELD_KEYS
from lease_identity.ownership.holdings import Hold
from lease_identity.ownership.keeper import Keeper
from lease_identity.ownership.taker import KeyTaker
from lease_identity.runtime import timing
from lease_identity.runtime.clock import monotonic
from lease_identity.runtime.logs import log
from lease_identity.runtime.text import plural


class Promise(NamedTuple):
    token: int
    seconds: float
    wanted: bool


class TooManyClaims(Exception):
    pass


class Lender(KeyTaker):
    """Use it only in the manager's thread."""

    def __init__(self, cluster: Cluster, heartbeat: Heartbeat) -> None:
        keeper = Keeper(cluster, heartbeat, lends=True)
        patience = max(timing.WORK_AFTER_SIGTERM_SECONDS, timing.ON_TIME * keeper.interval)
        super().__init__(keeper, lambda: self._why_stopped() is not None, 0, patience)
        self._probe = heartbeat.probe
        self._claims: dict[str, tuple[Hold, asyncio.TimerHandle]] = {}
        self._last_promise_ends_at = math.inf
        self.holdings.take_keys()

    def claim(self, key: str, seconds: float) -> Promise | None:
        """Take the key, or keep it longer. None if nothing can be promised."""
        if self._why_down() is not None or (hold := self._hold_on(key)) is None:
            return None
        now = monotonic()
        longest = min(self.holdings.safe_until(hold), self._last_promise_ends_at) - now
        if (seconds := min(seconds, math.floor(max(longest, 0) * 1000) / 1000)) == 0:
            return None
        hold.promised_until = max(hold.promised_until, now + seconds)
        return Promise(hold.token, seconds, self.holdings.is_wanted(hold))

    def release(self, key: str) -> None:
        if key in self._claims:
            hold, timer = self._claims.pop(key)
            timer.cancel()
            self.holdings.release(hold)

    def why_no_share(self) -> str | None:
        return self._why_stopped() or super().why_no_share()

    async def finish(self, hurry: Future[None]) -> None:
        self._last_promise_ends_at = monotonic() + timing.WORK_AFTER_SIGTERM_SECONDS
        if self._claims:
            line = "stopping: it waits until the claims on %s are released or have run out"
            log.info(line, plural(len(self._claims), "key"), extra={"event": "drained"})
        await super().finish(hurry)

    def _why_down(self) -> str | None:
        probe = self._probe
        return f"the probe fails ({probe.problem})" if probe and probe.is_down else None

    def _why_stopped(self) -> str | None:
        return "it is stopping" if self._last_promise_ends_at < math.inf else self._why_down()

    def _hold_on(self, key: str) -> Hold | None:
        if key not in self._claims:
            if len(self._claims) >= MOST_HELD_KEYS:
                raise TooManyClaims(
                    f"this sidecar has claims on {MOST_HELD_KEYS:,} keys, which is the limit; "
                    "let one key stand for many pieces of work"
                )
            if (hold := self.holdings.take(key, lambda: None, ())) is None:
                return None
            self._look_again(hold, 0)
        return self._claims[key][0]

    def _look_again(self, hold: Hold, seconds: float) -> None:
        timer = asyncio.get_running_loop().call_later(seconds, self._release_if_over, hold)
        self._claims[hold.key] = hold, timer

    def _release_if_over(self, hold: Hold) -> None:
        if (left := hold.promised_until - monotonic()) > 0:
            self._look_again(hold, left)
        else:
            self.release(hold.key)
