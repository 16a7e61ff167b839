"""Deleting the version of a Lease that was judged, for the collector and for `prune`."""

from http import HTTPStatus
from typing import Literal

from lease_identity.core.lease import Lease
from lease_identity.kube.errors import ApiError
from lease_identity.kube.leases import LeaseClient
from lease_identity.kube.refusals import is_changed_or_gone

# "deleting" means that a finalizer delays it, and "gone" that someone else was faster.
Result = Literal["deleted", "deleting", "gone", "changed"]


async def delete_if_unchanged(leases: LeaseClient, lease: Lease) -> Result:
    try:
        return "deleted" if await leases.delete(lease) else "deleting"
    except ApiError as error:
        if not is_changed_or_gone(error):
            raise
        return "gone" if error.status == HTTPStatus.NOT_FOUND else "changed"
