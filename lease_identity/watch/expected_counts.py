"""The expected count of each group, from the setting or from the workloads."""

from typing import NamedTuple

from lease_identity.core.expected import Expectation, Expected
from lease_identity.core.group_views import GroupViews
from lease_identity.core.profile import Pod
from lease_identity.core.scope import GroupKey
from lease_identity.kube.cluster import Cluster
from lease_identity.manager.runnable import Runnable
from lease_identity.watch.workloads import Workloads


class ExpectedCounts(NamedTuple):
    setting: Expectation
    workloads: Workloads | None

    @property
    def runnables(self) -> list[Runnable]:
        return [self.workloads] if self.workloads else []

    def of(self, group: GroupKey, now: float) -> Expected | None:
        if self.workloads is None or not self.setting.auto:
            return self.setting.fixed_for(group)
        desired = self.workloads.store.expected(group, now)
        return None if desired is None else Expected(desired, desired)

    def may_have_count(self, group: GroupKey, now: float) -> bool:
        """False if we know that the group has no workload."""
        if self.workloads is None or not self.setting.auto:
            return False
        return group in self.workloads.store.desired or not self.workloads.store.is_current(now)

    def shown(self, now: float) -> object:
        """This changes whenever a result of `of` may have changed."""
        if (workloads := self.workloads) is None:
            return None
        return workloads.store.desired, workloads.store.is_current(now), workloads.error is None


def expected_counts(
    cluster: Cluster,
    views: GroupViews,
    setting: Expectation,
    own_pod: Pod | None = None,
    deadline: float | None = None,
) -> ExpectedCounts:
    """With all groups, a workload also makes a group exist, whatever the expected count is."""
    needed = setting.auto or views.scope.all_groups
    return ExpectedCounts(setting, Workloads(cluster, views, own_pod, deadline) if needed else None)
