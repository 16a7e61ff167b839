"""The Reflector of a process that holds a Lease."""

from lease_identity.core.group_views import GroupViews
from lease_identity.core.ownership import OwnershipRule
from lease_identity.core.scope import Scope
from lease_identity.hold.heartbeat import Heartbeat, Write
from lease_identity.kube.clock import monotonic
from lease_identity.kube.cluster import Cluster
from lease_identity.watch.reflector import Reflector


class HolderReflector(Reflector):
    """Its views learn of each renewal, and so know whether the API accepts writes."""

    def __init__(
        self, cluster: Cluster, heartbeat: Heartbeat, scope: Scope, *, may_take_keys: bool = False
    ) -> None:
        claim, rule = heartbeat.claim, None
        if may_take_keys:
            rule = OwnershipRule(claim.settings.group, claim.name, claim.holder, heartbeat.interval)
        super().__init__(cluster, GroupViews(scope, heartbeat.renewals, claim.holder, rule))
        self._heartbeat = heartbeat

    async def run(self) -> None:
        self._heartbeat.listeners.append(self._apply_write)
        try:
            await super().run()
        finally:
            self._heartbeat.listeners.remove(self._apply_write)

    def _apply_write(self, write: Write) -> None:
        if (rule := self.views.ownership) is not None:
            rule.wrote(write.lease, write.replaced, write.sent_at, monotonic())
        self.apply_own(write.lease)
