"""The loops of one instance, as those who supervise or report on them see them."""

from dataclasses import dataclass, field

from lease_identity.kube.clock import Clock
from lease_identity.loops.collector import Collector
from lease_identity.loops.heartbeat import Heartbeat
from lease_identity.loops.loop import Loop
from lease_identity.loops.prober import Prober
from lease_identity.loops.viewer import Viewer
from lease_identity.loops.watcher import Watcher


@dataclass
class Parts:
    interval: float
    clock: Clock = field(default_factory=Clock)
    loops: list[Loop] = field(default_factory=list)
    heartbeat: Heartbeat | None = None
    prober: Prober | None = None
    viewer: Viewer | None = None
    watcher: Watcher | None = None
    collectors: dict[str, Collector] = field(default_factory=dict)  # By group.
