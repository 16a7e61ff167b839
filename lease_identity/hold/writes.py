"""The writes that are not plain renewals: the first one, a down note, and the release at exit.

If the release fails, the Lease becomes stale, and a collector deletes it.
"""

import asyncio
import contextlib
from collections.abc import Callable
from http import HTTPStatus

from lease_identity.hold.announcement import Announcement
from lease_identity.hold.rules import OwnLease
from lease_identity.kube.errors import ApiError, is_changed_or_gone
from lease_identity.kube.leases import LeaseClient
from lease_identity.lease.down_note import STOPPED, DownNote, with_annotation, with_note
from lease_identity.lease.lease import Json, Lease, read_lease
from lease_identity.lease.naming import DRAINING_ANNOTATION, KEY_REPORT_ANNOTATION, NOTE_MANAGER
from lease_identity.lease.profile import Profile
from lease_identity.runtime.logs import log

_MOST_TRIES = 3

RELEASE_SECONDS = 2.5
_DRAIN_SECONDS = 1.0
_RETRY_SECONDS = 0.25
_LONGEST_RETRY_AFTER = 1.0  # The next try may reach a server that is not the busy one.
_RELEASED = "released Lease %s"
_KEPT = f"kept Lease %s, with the note {STOPPED}"


class Creation:
    """A POST that lands after the release would leave a Lease behind. So we keep track of it."""

    def __init__(self, leases: LeaseClient) -> None:
        self.task: asyncio.Task[Json] | None = None  # The last try, which may be in progress.
        self.may_still_land = False  # A POST got no answer.
        self._leases = leases

    async def create(self, body: Json) -> Json:
        """It goes on if the caller is cancelled, so that the release can wait for it."""
        self.task = asyncio.create_task(self._create_with_namespace(body))
        # If nothing awaits it any more, asyncio would log its error.
        self.task.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(self.task)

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
            self.may_still_land |= error.status in (None, HTTPStatus.GATEWAY_TIMEOUT)
            raise


async def write_note(
    leases: LeaseClient,
    name: str,
    choose: Callable[[Lease], DownNote | None],
    stored: Json | None = None,
) -> Json | None:
    """Write the note that `choose` gives for the latest version. Return the Lease, if written.

    `stored` is the Lease as last seen, and saves a GET if it is still the latest.
    """
    tries = 0
    while stored := stored or await leases.get(name):
        lease = read_lease(stored)
        note = choose(lease)
        if note is None or lease.renew_time is None or not note.replaces(lease.down):
            break
        try:
            return await leases.update(with_note(stored, note), NOTE_MANAGER)
        except ApiError as error:
            stored, tries = None, tries + 1
            if not is_changed_or_gone(error) or tries == _MOST_TRIES:
                raise
    return None


async def release(
    own: OwnLease,
    leases: LeaseClient,
    stored: Json | None,
    creation: Creation,
    note: DownNote | None,
    announcement: Announcement,
) -> None:
    """Delete the Lease, or keep it with the `note`. `stored` is the Lease as last seen.

    A POST that got no answer may still succeed, so look for its Lease until the deadline.
    """
    outcome, cause, conflicts = None, "no answer in time", 0
    try:
        async with asyncio.timeout(RELEASE_SECONDS):
            if creation.task is not None:
                await asyncio.wait([creation.task])
            await leases.api.reset()  # There is no time to wait on a half-open socket.
            while True:
                try:
                    latest = await _leave_if_ours(own, leases, stored, note, announcement.profile)
                    outcome = _RELEASED if outcome == _RELEASED else latest
                    if outcome == _KEPT or not creation.may_still_land:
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
        if creation.task is not None:
            creation.task.cancel()
    _log_outcome(own, outcome, cause, is_kept=note is not None)


async def _leave_if_ours(
    own: OwnLease, leases: LeaseClient, stored: Json | None, note: DownNote | None, profile: Profile
) -> str:
    stored = stored or await leases.get(own.name)
    if stored is not None and not own.is_holder_of(stored):
        return "left Lease %s to its new holder"
    try:
        if stored is not None and note is not None:
            await leases.update(with_note(stored, note), NOTE_MANAGER)
            return _KEPT
        if stored is not None:
            stored = await write_key_status(own, leases, stored, profile) or stored
            await leases.delete(read_lease(stored))
            return _RELEASED
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
    return f"found no Lease %s to {'keep' if note else 'release'}"


async def write_key_status(
    own: OwnLease, leases: LeaseClient, stored: Json | None, profile: Profile
) -> Json | None:
    """Give up keys without a renewal. Return the Lease if it is ours, or None after a failure.

    It only saves the others time: without it, they wait before they take our keys.
    """
    with contextlib.suppress(ApiError, TimeoutError):
        async with asyncio.timeout(_DRAIN_SECONDS):
            stored = stored or await leases.get(own.name)
            if stored is None or not own.is_holder_of(stored):
                return None
            if not (shown := read_lease(stored).profile).claims_keys:
                return stored
            if profile.draining:
                body = with_annotation(stored, DRAINING_ANNOTATION, "true")
            elif profile.key_report and profile.key_report != shown.key_report:
                body = with_annotation(stored, KEY_REPORT_ANNOTATION, profile.key_report)
            else:
                return stored
            return await leases.update(body, NOTE_MANAGER)
    return None


def _log_outcome(own: OwnLease, outcome: str | None, cause: str, *, is_kept: bool) -> None:
    if not is_kept:
        done, failed = "released", "not_released"
        failure = "cannot release Lease %s: %s; a collector will delete it after it expires"
    else:
        done, failed = "kept", "not_noted"
        failure = (
            f"cannot write the note {STOPPED} on Lease %s: %s; it will become stale without it"
        )
    if outcome is not None:
        log.info(outcome, own.name, extra={"event": done, "lease": own.name})
    else:
        log.warning(failure, own.name, cause, extra={"event": failed, "lease": own.name})
