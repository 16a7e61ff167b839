"""Writing a down note. Both a holder and an operator that watches pods do it this way."""

from collections.abc import Callable

from lease_identity.core.down_note import FIELD_MANAGER, DownNote, with_note
from lease_identity.core.lease import Json, Lease, read_lease
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import LeaseClient
from lease_identity.kube.refusals import is_changed_or_gone

_MOST_TRIES = 3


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
            return await leases.update(with_note(stored, note), FIELD_MANAGER)
        except ApiError as error:
            stored, tries = None, tries + 1
            if not is_changed_or_gone(error) or tries == _MOST_TRIES:
                raise
    return None
