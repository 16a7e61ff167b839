"""Three replicas of a sharded kopf operator against one, on a backlog of slow objects."""

import tempfile
from pathlib import Path

from benchmarks import rig
from lease_identity.local import ControlPlane
from tests.support.widgets import Widgets, named, once_each

OBJECTS, SECONDS_EACH, WORKERS, INTERVAL = 300, 1, 5, 10

# The setting that limits the workers, and a handler to which it applies.
LIMITS = {
    "queueing.worker_limit": ("async def", "await asyncio.sleep"),
    "execution.max_workers": ("def", "time.sleep"),
}
OPERATOR = """
@kopf.on.startup()
def configure(settings, **_):
    settings.{limit} = {workers}

@kopf.on.create("widgets")
@membership.sharded
{kind} create(name, **_):
    note("begin", name)
    {sleep}({seconds})
    note("end", name)
"""


def _seconds(plane: ControlPlane, limit: str, replicas: int) -> float:
    kind, sleep = LIMITS[limit]
    operator = OPERATOR.format(
        limit=limit, workers=WORKERS, kind=kind, sleep=sleep, seconds=SECONDS_EACH
    )
    with rig.namespace(plane) as (api, launcher), tempfile.TemporaryDirectory() as folder:
        widgets = Widgets(api, launcher, Path(folder), INTERVAL)
        widgets.start_owning(replicas, operator)
        widgets.wait_for("end", names := widgets.create(named(OBJECTS)), 300)
        assert widgets.count("begin") == once_each(names)
        return widgets.notes("end")[-1].at - widgets.notes("begin")[0].at


def measure(plane: ControlPlane) -> list[rig.Row]:
    rows = []
    for limit in LIMITS:
        one, three = (_seconds(plane, limit, replicas) for replicas in (1, 3))
        result = f"{one:.1f} s with 1, {three:.1f} s with 3: {one / three:.2f} times as fast"
        measure = f"{OBJECTS} objects of {SECONDS_EACH} s, {limit} = {WORKERS}"
        rows.append(rig.Row(measure, result, "2.5 times", one / three >= 2.5))
    return rows
