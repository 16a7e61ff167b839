"""Lists the pods and the workloads for one check of a gate, as narrowly as is safe."""

import asyncio
import socket
from collections.abc import Collection
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from lease_identity.gate.rules.lineup import MOST_OBJECTS, Census, Lineup
from lease_identity.gate.settings import Conditions
from lease_identity.kube.api import Api
from lease_identity.kube.cluster import SERVICE_ACCOUNT, Cluster
from lease_identity.kube.errors import ApiError, not_granted, raise_first_error
from lease_identity.kube.resources import Resource, ResourceClient
from lease_identity.lease.profile import Pod, parse_pod
from lease_identity.pods.expected import workload_resource
from lease_identity.pods.reader import MOST_OTHER_NAMESPACES, PODS, namespaces_named, pod_selector
from lease_identity.pods.rules.workloads import KINDS, REPLICA_SET
from lease_identity.runtime.logs import log
from lease_identity.runtime.text import some_of
from lease_identity.view.rules.snapshot import Current


def own_pod(conditions: Conditions) -> Pod | None:
    if conditions.pod is not None:
        return parse_pod(conditions.pod, conditions.namespace, None)
    try:
        namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
    except OSError:
        namespace = conditions.namespace
    return Pod(namespace=namespace, name=socket.gethostname())


class CensusTaker:
    def __init__(self, cluster: Cluster, conditions: Conditions, deadline: float) -> None:
        self._conditions = conditions
        self._scope = conditions.scope
        self._api = Api(cluster, deadline, len(KINDS))
        self._reads_pods = conditions.judges_pods or conditions.asks_about_pods
        # Otherwise the members may run outside Kubernetes, and we look only as far as we may.
        self._must_read = conditions.expectation.auto or conditions.asks_about_pods
        self._namespaces = {self._scope.namespace}
        self._whole: set[str] = set()  # These are listed without a selector.
        self._gone: set[Pod] = set()
        self._generations: set[tuple[str, str, int]] = set()
        self._forbidden: dict[tuple[str, str], ApiError] = {}  # By namespace and kind.
        self.has_skipped = False  # The last census left out a LIST that was forbidden earlier.
        self.look_everywhere()

    async def close(self) -> None:
        await self._api.close()

    def look_everywhere(self) -> None:
        """Only such a LIST shows the pods of an older revision that had no label."""
        if self._reads_pods:
            self._whole = set(self._namespaces)
            self._forbidden.clear()

    def warn_if_blind(self) -> None:
        if self._conditions.judges_pods and self._forbidden:
            kinds = ", ".join(sorted({_plural(kind) for _, kind in self._forbidden}))
            line = (
                "cannot see a deploy: %s; grant it if the members run in pods, or use --leases-only"
            )
            problem = not_granted("list", kinds, self._scope.namespace)
            log.warning(line, problem, extra={"event": "pods_not_seen"})

    async def take(self) -> Census:
        """Workloads first: a rollout that was complete then has created all its pods by now."""
        census = Census(self._scope)
        if self._must_read:
            self._forbidden.clear()
        self.has_skipped = bool(self._forbidden)  # Each refusal is a line in an audit log.
        if self._reads_pods or self._conditions.expectation.auto:
            await self._list(census, [*map(workload_resource, KINDS)])
        if self._reads_pods:
            await self._list(census, [PODS])
        census.hides_pods = any(kind == PODS.kind for _, kind in self._forbidden)
        return census

    def was_enough(self, group: Current, census: Census, lineup: Lineup) -> bool:
        """Whether the census covered all that the Leases point to. The next one will."""
        if self._reads_pods:
            needed = self._follow_members(group) | self._beyond_labels(lineup)
        else:
            self._raise_if_forbidden()
            has_templates = census.counted.templates(self._scope.main_group)
            needed = set(self._namespaces if has_templates else ())
        is_enough = needed <= self._whole
        self._whole = needed if is_enough else needed | self._whole  # So that a check ends.
        return is_enough

    def _beyond_labels(self, lineup: Lineup) -> set[str]:
        gone = lineup.gone_pods()
        self._gone = {pod for pod in gone if pod in self._gone or pod.namespace in self._whole}
        # The revision that a workload has just replaced may have had no label.
        generations = lineup.generations()
        unseen = {each for each in generations - self._generations if each[0] not in self._whole}
        self._generations = generations - unseen
        return lineup.beyond_labels(self._gone) | {namespace for namespace, _, _ in unseen}

    def _follow_members(self, group: Current) -> set[str]:
        """Return the new namespaces. One stays after its last member, while we may read it."""
        members = group.leases.values()
        # A pod's token shows that the member runs in a pod, even if it was not told which one.
        writers = (each.lease.writer_namespace for each in members if not each.lease.profile.pod)
        named = namespaces_named(members) | set(filter(None, writers))
        for key in [*self._forbidden]:
            if key[0] not in (*named, self._scope.namespace):
                self._namespaces.discard(key[0])
                del self._forbidden[key]
        if len((self._namespaces | named) - {self._scope.namespace}) > MOST_OTHER_NAMESPACES:
            raise ApiError(
                f"the members name pods in more than {MOST_OTHER_NAMESPACES} other namespaces: "
                f"{some_of(sorted(named))}; use --leases-only"
            )
        self._must_read |= bool(named)
        if self._must_read:
            self._raise_if_forbidden()
        new = named - self._namespaces
        self._namespaces |= new
        self._whole -= new
        return new

    async def _list(self, census: Census, resources: Collection[Resource[Any]]) -> None:
        for namespace in sorted(self._namespaces):
            allowed = [each for each in resources if (namespace, each.kind) not in self._forbidden]
            lists = (self._list_kind(census, each, namespace) for each in allowed)
            raise_first_error(await asyncio.gather(*lists, return_exceptions=True))

    async def _list_kind(self, census: Census, resource: Resource[Any], namespace: str) -> None:
        selector = "" if namespace in self._whole else pod_selector(self._scope)
        client = ResourceClient(self._api, replace(resource, advice=lambda *_: None), namespace)
        try:
            async for page in client.pages(selector):
                for item in page.items:
                    census.add(item)
                if census.is_over_limit:
                    raise ApiError(
                        f"they are over the limit of {MOST_OBJECTS:,} objects or their size"
                    )
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise ApiError(
                    f"cannot list the {_plural(resource.kind)}: {error}", error.status
                ) from None
            self._forbidden[namespace, resource.kind] = error

    def _raise_if_forbidden(self) -> None:
        # A `wait` that only counts works with a Role that has no rule for ReplicaSets.
        needed = sorted(key for key in self._forbidden if self._reads_pods or key[1] != REPLICA_SET)
        if not needed:
            return
        namespace = needed[0][0]
        names = [_plural(kind) for where, kind in needed if where == namespace]
        by_group = {
            '""': [each for each in names if each == "pods"],
            "apps": [each for each in names if each != "pods"],
        }
        rules = [
            f"{{apiGroups: [{group}], resources: [{', '.join(some)}], verbs: [list]}}"
            for group, some in by_group.items()
            if some
        ]
        can_skip = self._conditions.judges_pods and not self._conditions.asks_about_pods
        raise ApiError(
            f"{not_granted('list', ', '.join(names), namespace)}; add {' and '.join(rules)} to the "
            f"rules of a Role there{', or use --leases-only' if can_skip else ''} "
            f"({self._forbidden[needed[0]]})",
            HTTPStatus.FORBIDDEN,
        )


def _plural(kind: str) -> str:
    return f"{kind.lower()}s"
