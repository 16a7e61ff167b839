"""Credentials that take time to get and then expire: one fetch serves every thread and loop."""

import asyncio
import math
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Protocol

from lease_identity.kube.errors import ApiError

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
        """May block, though not for ever. Raises ApiError."""


class GrantCache:
    def __init__(self, issuer: Issuer) -> None:
        self.longest_pause = LONGEST_PAUSE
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
        """Waits only where no unexpired grant is at hand."""
        now = time.monotonic()
        if now >= self._renew_at:
            fetching = self._start(in_trouble=False)
            if now >= self._expires_at:
                return await self._outcome(fetching)
        assert self._grant
        return self._grant

    async def replace(self, refused: Grant) -> Grant:
        if self._grant and self._grant is not refused:
            return self._grant
        return await self._outcome(self._start(in_trouble=True))

    async def _outcome(self, fetching: Future[None] | None) -> Grant:
        if fetching:
            await asyncio.wrap_future(fetching)
        if self._failure or not self._grant:
            raise ApiError(self._failure)
        return self._grant

    def _start(self, *, in_trouble: bool) -> Future[None] | None:
        with self._lock:
            if not self._fetching and time.monotonic() >= self._paused_until:
                done: Future[None] = Future()
                # A running future cannot be cancelled, so no caller's deadline ends the fetch.
                done.set_running_or_notify_cancel()
                # Not the loop's executor: its threads are waited for at exit.
                threading.Thread(
                    target=self._fetch, args=(done, in_trouble), name="login", daemon=True
                ).start()
                self._fetching = done
            return self._fetching

    def _fetch(self, done: Future[None], in_trouble: bool) -> None:
        grant, failure = None, ""
        try:
            grant = self._issuer.fetch()
        except ApiError as error:
            failure = f"{self._issuer.name} {error}"
        except Exception as error:  # Its text may quote a secret; callers must not hang.
            failure = f"{self._issuer.name} failed ({type(error).__name__})"
        with self._lock:
            self._record(grant, in_trouble)
            self._failure = failure
            self._fetching = None
        done.set_result(None)

    def _record(self, grant: Grant | None, in_trouble: bool) -> None:
        now = time.monotonic()
        lifetime = grant.expires - time.time() if grant else 0.0
        if now > self._paused_until + 4 * LONGEST_PAUSE:
            self._pause = 0.0
        if in_trouble or lifetime <= 0:
            self._pause = min(max(2 * self._pause, SHORTEST_PAUSE), self.longest_pause)
        else:
            self._pause = 0.0
        self._paused_until = now + self._pause
        if grant:
            self._grant = grant
            # One that arrives expired may only show that our clock is wrong: let the server judge.
            self._expires_at = now + lifetime if lifetime > 0 else math.inf
            # A plugin with a cache repeats its answer until the end, so keep the runs apart.
            renew_in = max(lifetime - min(lifetime / 3, LONGEST_HEAD_START), SHORTEST_PAUSE)
            self._renew_at = min(now + renew_in, self._expires_at)
