"""Posting a Kubernetes Event."""

from datetime import UTC, datetime
from functools import partial

from kubernetes.aio.client.api.events_v1_api import EventsV1Api
from kubernetes.aio.client.models.events_v1_event import EventsV1Event
from kubernetes.aio.client.models.v1_object_meta import V1ObjectMeta
from kubernetes.aio.client.models.v1_object_reference import V1ObjectReference

from lease_identity.core.member_events import MemberEvent, Subject
from lease_identity.kube.api import read_body
from lease_identity.kube.cluster import Cluster
from lease_identity.kube.typed import TypedApi

_CONTROLLER = "lease-identity"


class EventClient:
    def __init__(self, cluster: Cluster, instance: str, deadline: float) -> None:
        self.api = TypedApi(cluster, deadline)
        self._events = EventsV1Api(self.api.client)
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
        async with self.api.reply_to(partial(create, subject.namespace, body), "POST") as response:
            await read_body(response)
