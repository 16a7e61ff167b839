"""`Claim`: a key that stays ours until the block ends."""

import asyncio
import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Self

from lease_identity.lease.durations import format_duration
from lease_identity.ownership.holdings import Hold, Holdings
from lease_identity.ownership.waits import Waits, until, wait, wait_async
from lease_identity.runtime.settings import Duration, to_timeout
from lease_identity.runtime.text import quoted
from lease_identity.runtime.threads import CancellableBlock

_MOST_NESTED = 100
_outer: ContextVar[tuple[Hold, ...]] = ContextVar("lease_identity_claims", default=())


class KeyLost(Exception):
    """A claim was lost before its block ended. Another member may own the `key` now."""

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self.key = key

    def __str__(self) -> str:
        return f"the claim on the key {quoted(self.key)} was lost; another member may own it now"


def check_key(key: object) -> None:
    if not isinstance(key, str):
        raise TypeError(f"a key must be text, not {type(key).__name__}")


def _to_seconds(timeout: Duration | None) -> float:
    return math.inf if timeout is None else to_timeout("timeout", timeout, may_be_zero=True)


class Claim:
    """Use it in a `with` or `async with` block. Inside, any thread may read its attributes."""

    def __init__(
        self,
        holdings: Holdings,
        key: str,
        timeout: Duration | None = None,
        why_not: Callable[[], str | None] = lambda: None,
    ) -> None:
        check_key(key)
        self._holdings = holdings
        self._key = key
        self._timeout = _to_seconds(timeout)
        self._why_not = why_not
        self._hold: Hold | None = None
        self._block: CancellableBlock | None = None

    @property
    def key(self) -> str:
        return self._key

    @property
    def token(self) -> int:
        """It is higher than the token of each earlier owner of the key."""
        return self._entered().token

    @property
    def wanted(self) -> bool:
        """Whether the work should end soon: the key has to move, or the claim is lost."""
        return self._holdings.is_wanted(self._entered())

    @property
    def lost(self) -> bool:
        """Whether the key was taken away before the block ended."""
        return self._holdings.is_lost(self._entered())

    def wait_until_wanted(self, timeout: Duration | None = None) -> bool:
        """Sleep, but wake up as soon as the claim is `wanted`. Return whether it is."""
        wait(until(lambda: self.wanted, self._entered().changed, _to_seconds(timeout)))
        return self.wanted

    async def until_wanted(self, timeout: Duration | None = None) -> bool:
        """`wait_until_wanted` for asyncio."""
        await asyncio.sleep(0)  # A loop around this must never block the other tasks.
        await wait_async(until(lambda: self.wanted, self._entered().changed, _to_seconds(timeout)))
        return self.wanted

    def __enter__(self) -> Self:
        wait(self._take(lambda: None))
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._holdings.release(self._entered())
        if kind is None and self.lost:
            raise KeyLost(self._key)

    async def __aenter__(self) -> Self:
        block = CancellableBlock()
        await wait_async(self._take(block.cancel))
        self._block = block
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        is_ours_alone = self._block is not None and self._block.end()
        self.__exit__(None if is_ours_alone and kind is asyncio.CancelledError else kind)

    def __repr__(self) -> str:
        token = f" with the token {self._hold.token}" if self._hold else ""
        return f"<Claim on {quoted(self._key)}{token}>"

    def _take(self, on_lost: Callable[[], None]) -> Waits:
        if self._hold is not None and not self._hold.released:
            raise RuntimeError("this claim is already entered; call claim() again")
        holdings, self._hold = self._holdings, None
        outer = [each for each in _outer.get()[-_MOST_NESTED:] if not each.released]

        def is_taken() -> bool:
            if holdings.is_closed or holdings.is_inherited:
                raise RuntimeError(f"cannot claim {quoted(self._key)}: the Group has stopped")
            self._hold = holdings.take(self._key, on_lost, outer)
            if self._hold is None and self._timeout == math.inf and holdings.is_leaving():
                raise RuntimeError(f"cannot claim {quoted(self._key)}: this member is leaving")
            return self._hold is not None

        yield from until(is_taken, holdings.changed, self._timeout)
        if self._hold is None:
            why = self._why_not() or "the key is another member's"
            waited = format_duration(self._timeout)
            raise TimeoutError(f"no claim on {quoted(self._key)} after {waited}: {why}")
        _outer.set((*outer, self._hold))

    def _entered(self) -> Hold:
        if self._hold is None:
            raise RuntimeError(
                "this claim is not entered; use it in a `with` or `async with` block"
            )
        return self._hold


def hold_of(claim: Claim) -> Hold:
    return claim._entered()
