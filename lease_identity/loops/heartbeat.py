"""Holds one Lease: a write per interval, and its release at the end.

It is no lock and gives no fencing: a Lease says only that its holder's writes reach the API.
"""

import asyncio
import contextlib
import random
from collections.abc import Callable
from datetime import UTC, datetime
from http import HTTPStatus

from lease_identity.core.claim import Claim
from lease_identity.core.lease import Json, Lease, read_lease
from lease_identity.core.renewals import HolderState, Renewals, next_beat
from lease_identity.core.state import Sighting, State, sight
from lease_identity.core.text import printable
from lease_identity.core.view import SETTLE_INTERVALS
from lease_identity.kube.clock import monotonic
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import LeaseClient
from lease_identity.loops.loop import Loop, Signal, log, sleep_until
from lease_identity.loops.prober import Prober
from lease_identity.loops.release import release
from lease_identity.loops.trouble import Trouble

_OUTDATED = (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND)


class Heartbeat(Loop):
    name = "heartbeat"

    def __init__(self, claim: Claim, leases: LeaseClient, prober: Prober | None = None) -> None:
        super().__init__()
        self._interval = claim.settings.renew_interval
        self.claim = claim
        self.renewals = Renewals(self._interval)
        self.trouble = Trouble("renew the Lease", self._interval)
        self.recreations = 0
        self.beat = Signal()
        self.on_write: Callable[[Lease], None] = lambda lease: None
        self.on_attempt: Callable[[bool, float], None] = lambda succeeded, seconds: None
        self._leases = leases
        self._prober = prober
        self._stored: Json | None = None  # The Lease as the server last showed it to be ours.
        self._has_held = False
        self._creation: asyncio.Task[Json] | None = None
        self._stray = False  # A creation got no answer, and may yet land.
        self._rival: Sighting | None = None

    async def run(self) -> None:
        origin = monotonic()
        while True:
            began_at = self.turn()
            if self._prober is not None and not self._prober.healthy:
                if self._prober.healthy is False:
                    self.renewals.paused()
                await self._prober.answered.wait()
                origin = monotonic()
                continue
            try:
                await self._beat()
            except ApiError as error:
                next_at = self._note_failure(error, began_at)
            else:
                # A displaced process has only read, which shows nothing about renewals.
                self.trouble.succeeded(quietly=self.renewals.state is HolderState.DISPLACED)
                next_at = next_beat(origin, began_at, self._interval, random.random())
            self.beat.notify()
            await sleep_until(next_at)

    async def close(self) -> None:
        try:
            if self.claim.settings.releases and (self._has_held or self._creation):
                await release(
                    self.claim, self._leases, self._stored, self._creation, lambda: self._stray
                )
        finally:
            await self._leases.api.close()

    async def _beat(self) -> None:
        began_at = monotonic()
        if self._stored is not None:
            if await self._try_write(self._stored, began_at):
                return
            self._stored = None  # Edited, deleted, or written by a request whose reply we lost.
        elif self._creation is None and self.claim.settings.stable_id is None:
            await self._write(None, began_at)  # The name is new, so there is nothing to look for.
            return

        found = await self._leases.get(self.claim.name)
        if found is not None and self._yields_to(found):
            self._step_back(read_lease(found))
        else:
            await self._write(found, began_at)

    async def _try_write(self, stored: Json, began_at: float) -> bool:
        try:
            await self._write(stored, began_at)
        except ApiError as error:
            if error.status not in _OUTDATED:
                raise
            return False
        return True

    async def _write(self, stored: Json | None, began_at: float) -> None:
        body = self.claim.renewal(stored, datetime.now(UTC))
        sent_at = monotonic()
        self._stored = await (self._leases.update(body) if stored else self._create(body))
        if stored:
            self._stray = False

        extra = {"lease": self.claim.name}
        if self._rival is not None:
            log.info("took the Lease back", extra={"event": "taken_back", **extra})
        elif stored is None and self._has_held:
            self.recreations += 1
            log.warning("our Lease was gone; made it again", extra={"event": "recreated", **extra})
        self._has_held, self._rival = True, None
        now = monotonic()
        self.renewals.succeeded(sent_at, now)
        self.on_attempt(True, now - began_at)
        self.on_write(read_lease(self._stored))

    async def _create(self, body: Json) -> Json:
        # Shielded, for the release to wait on: a creation that lands after it would undo it.
        self._creation = asyncio.create_task(self._create_with_namespace(body))
        self._creation.add_done_callback(_retrieve_error)
        return await asyncio.shield(self._creation)

    async def _create_with_namespace(self, body: Json) -> Json:
        try:
            return await self._post(body)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
        await self._leases.create_namespace()
        log.info("created the namespace %s", self._leases.namespace, extra={"event": "namespace"})
        return await self._post(body)

    async def _post(self, body: Json) -> Json:
        try:
            return await self._leases.create(body)
        except ApiError as error:
            self._stray |= error.status in (None, HTTPStatus.GATEWAY_TIMEOUT)
            raise

    def _yields_to(self, found: Json) -> bool:
        """Whether another process with our stable id holds the Lease, and may keep it."""
        if self.claim.settings.stable_id is None or self.claim.is_holder_of(found):
            return False
        if not self._has_held:
            return False  # The newest process wins: the last one may be our crashed predecessor.
        at = self._leases.api.clock.instant()
        self._rival = sight(read_lease(found), self._rival, at, self._interval)
        # The fault that we have just met may be all that kept the holder from renewing.
        settling = at.now - self.trouble.failed_at < SETTLE_INTERVALS * self._interval
        return settling or self._rival.state(at.now) is State.LIVE

    def _step_back(self, lease: Lease) -> None:
        if self.renewals.state is not HolderState.DISPLACED:
            log.warning(
                "displaced: %s has the same stable id and now holds the Lease; "
                "writing nothing until that holder is no longer live",
                printable(lease.holder) or "another process",
                extra={"event": "displaced", "lease": lease.name},
            )
        self.renewals.displaced()

    def _note_failure(self, error: ApiError, began_at: float) -> float:
        now = monotonic()
        if self.renewals.state is not HolderState.DISPLACED:
            self.renewals.failed()
            self.on_attempt(False, now - began_at)
        return now + self.trouble.failed(error)


def _retrieve_error(task: asyncio.Task[Json]) -> None:
    """Keep asyncio from logging the error of a creation that nobody waits for any more."""
    with contextlib.suppress(asyncio.CancelledError):
        task.exception()
