"""kopf works only when an object changes. So a new owner touches it, as kopf does after a delay."""

import asyncio
from datetime import UTC, datetime
from http import HTTPStatus
from urllib.parse import quote

import kopf

from lease_identity.kube.api import Api, expecting
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.errors import ApiError
from lease_identity.kube.retries import RetryTracker
from lease_identity.lease.lease import Json
from lease_identity.operator.sharding.rules import FreshVersions, Kind
from lease_identity.ownership.holdings import Holdings

_AT_ONCE = 4
_DEADLINE_SECONDS = 35.0  # An admission webhook may take 30 s.


class Toucher:
    """For one kind, so that a kind that the API refuses does not delay the others."""

    def __init__(
        self,
        cluster: Cluster,
        kind: Kind,
        storage: kopf.ProgressStorage,
        holdings: Holdings,
        interval: float,
    ) -> None:
        self.api = Api(cluster, _DEADLINE_SECONDS, _AT_ONCE)
        self.turns = asyncio.Semaphore(_AT_ONCE)
        self.fresh = FreshVersions()
        self._kind, self._storage, self._holdings = kind, storage, holdings
        self._root = f"/{'apis' if '/' in kind.api_version else 'api'}/{kind.api_version}"
        self._resources: list[str] = []  # The plural, and then its subresources.
        self._retries = RetryTracker(f"pick up a {kind.name}", interval)

    async def touch(self, body: kopf.Body) -> bool:
        """Return whether it is done. After a failure, it first waits."""
        share, patch = self._holdings.share, kopf.Patch()
        before = body.metadata.get("resourceVersion")  # kopf updates a daemon's body in place.
        self._storage.touch(body=body, patch=patch, value=datetime.now(UTC).isoformat())
        try:
            if stored := await self._patch(body, dict(patch)):
                with expecting("an object"):
                    version = str(stored["metadata"]["resourceVersion"])
                if version == before:
                    raise ApiError(
                        "the touch of kopf's progress storage does not change the object"
                    )
                self.fresh.wrote(version, share, self._holdings.share)
        except ApiError as error:
            await asyncio.sleep(self._retries.failed(error))
            return False
        self._retries.succeeded()
        return True

    async def _patch(self, body: kopf.Body, patch: Json) -> Json | None:
        """None if the object is gone."""
        plural, *subresources = self._resources = self._resources or await self._discover()
        within = f"/namespaces/{name}" if (name := body.metadata.namespace) else ""
        path = f"{self._root}{within}/{plural}/{quote(body.metadata.name, safe='')}"
        if "status" in patch and f"{plural}/status" in subresources:
            path += "/status"
        try:
            return await self.api.call("PATCH", path, patch)
        except ApiError as error:
            if error.status == HTTPStatus.NOT_FOUND:
                return None
            raise

    async def _discover(self) -> list[str]:
        document = await self.api.call("GET", self._root)
        with expecting("a list of resources"):
            resources = (each for each in document["resources"] if each["kind"] == self._kind.name)
            if names := sorted((str(each["name"]) for each in resources), key=lambda n: "/" in n):
                return names
        raise ApiError(f"{self._kind.api_version} has no such kind")
