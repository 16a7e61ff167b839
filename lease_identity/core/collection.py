"""When a Lease may be deleted. Both conditions must hold, and each guards against its own fault."""

import math
from dataclasses import dataclass

from lease_identity.core.renewals import Renewals
from lease_identity.core.state import Sighting
from lease_identity.core.view import Doubt, View

WITNESS_INTERVALS = 6


@dataclass(frozen=True)
class CollectionRule:
    own_name: str
    own_duration: float
    own: Renewals

    def active(self, view: View, now: float) -> bool:
        # A partial view is true about what it holds, and only collecting makes it whole again.
        return self.own.on_time(now) and view.doubt(now) in (None, Doubt.PARTIAL)

    def is_due(self, sighting: Sighting, now: float) -> bool:
        return now > self.lapses_at(sighting) and self.witnessed(sighting)

    def lapses_at(self, sighting: Sighting) -> float:
        """The first condition: the Lease has had the time that it asked for."""
        if sighting.lease.name == self.own_name or sighting.lease.deleting:
            return math.inf
        if not sighting.valid:
            return sighting.created_at + self.own_duration
        return max(sighting.live_until, sighting.expires_at)

    def witnessed(self, sighting: Sighting) -> bool:
        """The second: it stayed unchanged while our own writes proved that its holder's could land.

        A full etcd or a broken webhook refuses everyone's renewals and still accepts DELETE.
        """
        return self.own.latest >= self._witnessed_at(sighting)

    def expected_at(self, sighting: Sighting, now: float) -> float:
        """When the Lease will go, if nothing changes."""
        witnessed_at = min(self._witnessed_at(sighting), now + self._witness_time(sighting))
        return max(now, self.lapses_at(sighting), witnessed_at)

    def _witnessed_at(self, sighting: Sighting) -> float:
        return max(sighting.seen_at, self.own.run_start) + self._witness_time(sighting)

    def _witness_time(self, sighting: Sighting) -> float:
        return WITNESS_INTERVALS * max(sighting.interval, self.own.interval)
