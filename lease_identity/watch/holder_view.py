"""A heartbeat and a Reflector that work together."""

from lease_identity.core.group_views import GroupViews
from lease_identity.core.probe_settings import ProbeSettings
from lease_identity.core.renewals import Renewals
from lease_identity.core.scope import Scope
from lease_identity.core.settings import HolderSettings
from lease_identity.hold.heartbeat import Heartbeat, new_claim
from lease_identity.kube.cluster import Cluster
from lease_identity.watch.reflector import Reflector


def hold_and_watch(
    cluster: Cluster, settings: HolderSettings, probe: ProbeSettings | None, scope: Scope
) -> tuple[Heartbeat, Reflector]:
    """The view learns of each renewal, and so knows whether the API accepts writes."""
    claim, renewals = new_claim(settings), Renewals(settings.renew_interval)
    reflector = Reflector(cluster, GroupViews(scope, renewals, claim.holder))
    return Heartbeat(cluster, claim, probe, renewals, reflector.apply_own), reflector
