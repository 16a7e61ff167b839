"""Posts Events with the `kubernetes` package, through our login and our sockets.

Importing that package takes a second and 20 MB, so import this module only if it is needed.
"""

from datetime import UTC, datetime

import aiohttp
from kubernetes.aio.client.api.events_v1_api import EventsV1Api
from kubernetes.aio.client.api_client import ApiClient
from kubernetes.aio.client.configuration import Configuration
from kubernetes.aio.client.models.events_v1_event import EventsV1Event
from kubernetes.aio.client.models.v1_object_meta import V1ObjectMeta
from kubernetes.aio.client.models.v1_object_reference import V1ObjectReference
from kubernetes.aio.client.rest import RESTClientObject

from lease_identity.kube.api import Api, read_body
from lease_identity.kube.cluster import Cluster
from lease_identity.report.rules import MemberEvent, Subject
from lease_identity.runtime.clock import monotonic

_CONTROLLER = "lease-identity"


class _OurSession(RESTClientObject):
    _session: aiohttp.ClientSession

    def use(self, session: aiohttp.ClientSession) -> None:
        self._session, self.pool_manager = session, None

    def _create_pool_manager(self) -> aiohttp.ClientSession:
        return self._session


class EventClient(Api):
    def __init__(self, cluster: Cluster, instance: str, deadline: float) -> None:
        super().__init__(cluster, deadline)
        client = ApiClient(configuration := Configuration(host=cluster.server))
        client.user_agent = dict(cluster.headers)["User-Agent"]
        client.rest_client = self._rest = _OurSession(configuration)
        self._events = EventsV1Api(client)
        self._instance = instance

    async def create(self, event: MemberEvent, subject: Subject) -> None:
        """Raises `ApiError`, with status 409 if another instance has posted this Event."""
        now = datetime.now(UTC)
        body = EventsV1Event(
            metadata=V1ObjectMeta(name=event.name_on(subject)),
            # The package leaves out a fraction of 0, and the server refuses a time without one.
            event_time=now.replace(microsecond=now.microsecond or 1),
            type=event.type,
            reason=event.reason,
            action=event.action,
            note=event.note,
            regarding=V1ObjectReference(**subject._asdict()),
            reporting_controller=_CONTROLLER,
            reporting_instance=self._instance,
        )
        create = self._events.create_namespaced_event_without_preload_content

        async def send(session: aiohttp.ClientSession) -> aiohttp.ClientResponse:
            self._rest.use(session)
            return await create(subject.namespace, body)

        async with self.reconnecting_on_failure("POST"), self._bounded():
            sent_at = monotonic()
            async with self.sending(send) as response:
                await self._check(response, sent_at)
                await read_body(response)
