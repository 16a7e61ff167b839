"""Deletes our own Lease after its heartbeat has stopped. If that fails, a collector deletes it."""

import asyncio
from collections.abc import Callable
from http import HTTPStatus

from lease_identity.core.claim import Claim
from lease_identity.core.lease import Json, read_lease
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import LeaseClient
from lease_identity.manager.runnable import log

RELEASE_SECONDS = 2.5
_RETRY_SECONDS = 0.25
_LONGEST_RETRY_AFTER = 1.0  # The next try may reach a server that is not the busy one.
_RELEASED = "released Lease %s"


async def release(
    claim: Claim,
    leases: LeaseClient,
    stored: Json | None,
    creation: asyncio.Task[Json] | None,
    create_unanswered: Callable[[], bool],
) -> None:
    """`stored` is the Lease as last seen. `creation` is our last POST, which may be in progress.

    A POST that got no answer may still succeed, so look for its Lease until the deadline.
    """
    outcome, cause, conflicts = None, "no answer in time", 0
    try:
        async with asyncio.timeout(RELEASE_SECONDS):
            if creation is not None:
                await asyncio.wait([creation])
            await leases.api.reset()  # There is no time to wait on a half-open socket.
            while True:
                try:
                    latest = await _delete_if_ours(claim, leases, stored)
                    outcome = _RELEASED if outcome == _RELEASED else latest
                    if not create_unanswered():
                        break
                    await asyncio.sleep(_RETRY_SECONDS)
                except ApiError as error:
                    conflicts += error.status == HTTPStatus.CONFLICT
                    if error.status != HTTPStatus.CONFLICT or conflicts > 1:  # One is normal.
                        cause = str(error)
                        await leases.api.reconnect()  # Even after a conflict, if it repeats.
                        asked = min(error.retry_after or 0, _LONGEST_RETRY_AFTER)
                        await asyncio.sleep(asked or _RETRY_SECONDS)
                stored = None
    except TimeoutError:
        if creation is not None:
            creation.cancel()
    if outcome is not None:
        log.info(outcome, claim.name, extra={"event": "released", "lease": claim.name})
    else:
        log.warning(
            "cannot release Lease %s: %s; a collector will delete it after it expires",
            claim.name,
            cause,
            extra={"event": "not_released", "lease": claim.name},
        )


async def _delete_if_ours(claim: Claim, leases: LeaseClient, stored: Json | None) -> str:
    stored = stored or await leases.get(claim.name)
    if stored is not None and not claim.is_holder_of(stored):
        return "left Lease %s to its new holder"
    try:
        if stored is not None:
            await leases.delete(read_lease(stored))
            return _RELEASED
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
    return "found no Lease %s to release"
