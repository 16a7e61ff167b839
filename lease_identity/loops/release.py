"""Deletes our own Lease once its heartbeat has stopped, or else leaves it to the collectors."""

import asyncio
from http import HTTPStatus

from lease_identity.core.claim import Claim
from lease_identity.core.lease import Json, read_lease
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import LeaseClient
from lease_identity.loops.loop import log

RELEASE_SECONDS = 2.5
_RETRY_SECONDS = 0.25


async def release(
    claim: Claim, leases: LeaseClient, stored: Json | None, creation: asyncio.Task[Json] | None
) -> None:
    """`stored` is the Lease as last seen; `creation` is our last POST, which may be in flight."""
    cause = "no answer in time"
    try:
        async with asyncio.timeout(RELEASE_SECONDS):
            if creation is not None:
                await asyncio.wait([creation])
            while True:
                try:
                    outcome = await _delete_if_ours(claim, leases, stored)
                    break
                except ApiError as error:
                    stored = None
                    if error.status != HTTPStatus.CONFLICT:
                        cause = str(error)
                        await asyncio.sleep(error.retry_after or _RETRY_SECONDS)
    except TimeoutError:
        if creation is not None:
            creation.cancel()
        log.warning(
            "cannot release Lease %s: %s; it is left to the collectors",
            claim.name,
            cause,
            extra={"event": "not_released", "lease": claim.name},
        )
    else:
        log.info(outcome, claim.name, extra={"event": "released", "lease": claim.name})


async def _delete_if_ours(claim: Claim, leases: LeaseClient, stored: Json | None) -> str:
    stored = stored or await leases.get(claim.name)
    if stored is not None and not claim.is_holder_of(stored):
        return "left Lease %s to its new holder"
    try:
        if stored is not None:
            await leases.delete(read_lease(stored))
            return "released Lease %s"
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
    return "found no Lease %s to release"
