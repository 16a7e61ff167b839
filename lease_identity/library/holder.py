"""What a program can see of its own Lease."""

from lease_identity.core.renewals import HolderState
from lease_identity.hold.heartbeat import Heartbeat


class Holder:
    def __init__(self, heartbeat: Heartbeat) -> None:
        self._heartbeat = heartbeat

    @property
    def name(self) -> str:
        """The Lease's name. Without a stable id, each new start has a new name."""
        return self._heartbeat.claim.name

    @property
    def holder(self) -> str:
        """The Lease's `holderIdentity`."""
        return self._heartbeat.claim.holder

    @property
    def state(self) -> HolderState:
        """`starting`, `holding`, `failing`, `paused` or `displaced`."""
        return self._heartbeat.renewals.state
