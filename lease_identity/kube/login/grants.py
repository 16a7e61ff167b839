"""Credentials that are slow to get and that expire. All threads and event loops share one fetch."""

import asyncio
import math
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Protocol

from lease_identity.kube.errors import ApiError
from lease_identity.runtime.threads import latch, start_thread

SHORTEST_PAUSE = 1.0
LONGEST_PAUSE = 2.0
LONGEST_HEAD_START = 60.0


@dataclass(frozen=True)
class Grant:
    token: str = field(default="", repr=False)
    pair: tuple[bytes, bytes] | None = field(default=None, repr=False)
    expires: float = math.inf  # Unix time


class Issuer(Protocol):
    name: str

    def fetch(self) -> Grant:
        """May block, but not forever. Raises ApiError."""


class GrantCache:
    def __init__(self, issuer: Issuer) -> None:
        self.longest_pause = LONGEST_PAUSE
        self.waits = 0  # How often a caller has had to wait for a fetch.
        self._issuer = issuer
        self._lock = threading.Lock()
        self._fetching: Future[None] | None = None
        self._grant: Grant | None = None
        self._failure = ""
        self._pause = 0.0
        # On the monotonic clock:
        self._renew_at = self._expires_at = self._paused_until = -math.inf

    @property
    def waiting_for(self) -> str | None:
        return self._issuer.name if self._fetching else None

    async def current(self) -> Grant:
        """Waits only if there is no grant, or it has expired."""
        now = time.monotonic()
        if now >= self._renew_at:
            fetching = self._start(refused=False)
            if now >= self._expires_at:
                return await self._outcome(fetching)
        assert self._grant
        return self._grant

    async def replace(self, refused: Grant) -> Grant:
        if self._grant and self._grant is not refused:
            return self._grant
        return await self._outcome(self._start(refused=True))

    async def latest(self) -> Grant:
        """The result of the fetch that is running, or else of the last one."""
        return await self._outcome(self._fetching)

    async def _outcome(self, fetching: Future[None] | None) -> Grant:
        if fetching:
            self.waits += 1
            await asyncio.wrap_future(fetching)
        if self._failure or not self._grant:
            raise ApiError(self._failure)
        return self._grant

    def _start(self, *, refused: bool) -> Future[None] | None:
        with self._lock:
            if not self._fetching and time.monotonic() >= self._paused_until:
                done: Future[None] = latch()  # So no caller's deadline ends the fetch.
                # Do not use the loop's executor, because Python waits for its threads at exit.
                try:
                    start_thread("login", lambda: self._fetch(done, refused))
                except RuntimeError as error:
                    self._record(None, refused)
                    self._failure = f"{self._issuer.name} cannot be run ({error})"
                else:
                    self._fetching = done
            return self._fetching

    def _fetch(self, done: Future[None], refused: bool) -> None:
        grant, failure = None, ""
        try:
            grant = self._issuer.fetch()
        except ApiError as error:
            failure = f"{self._issuer.name} {error}"
        except Exception as error:  # Its text may contain a secret, and callers must not hang.
            failure = f"{self._issuer.name} failed ({type(error).__name__})"
        with self._lock:
            self._record(grant, refused)
            self._failure = failure
            self._fetching = None
        done.set_result(None)

    def _record(self, grant: Grant | None, refused: bool) -> None:
        now = time.monotonic()
        lifetime = grant.expires - time.time() if grant else 0.0
        if now > self._paused_until + 4 * LONGEST_PAUSE:
            self._pause = 0.0
        if refused or lifetime <= 0:
            self._pause = min(max(2 * self._pause, SHORTEST_PAUSE), self.longest_pause)
        else:
            self._pause = 0.0
        self._paused_until = now + self._pause
        if grant:
            self._grant = grant
            # If it is already expired, our clock may be wrong, so let the server decide.
            self._expires_at = now + lifetime if lifetime > 0 else math.inf
            # A plugin with a cache returns the same token until it expires, so wait between runs.
            renew_in = max(lifetime - min(lifetime / 3, LONGEST_HEAD_START), SHORTEST_PAUSE)
            self._renew_at = min(now + renew_in, self._expires_at)
