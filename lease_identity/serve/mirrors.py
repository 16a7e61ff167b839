"""The mirror of each group that a gRPC client may ask for."""

import asyncio

from lease_identity.core import timing
from lease_identity.core.pod_store import PodStore
from lease_identity.core.view import View
from lease_identity.manager.inbox import Inbox
from lease_identity.manager.runnable import Runnable
from lease_identity.serve.mirror import Mirror
from lease_identity.watch.reflector import Reflector


class Mirrors(Runnable):
    """A discovered group gets its mirror at the first call, because most never get a call."""

    name = "members"

    def __init__(self, reflector: Reflector, pods: PodStore) -> None:
        super().__init__(reflector.interval)
        self.reflector = reflector
        self._pods = pods
        self._mirrors = {view: Mirror(reflector, view, pods) for view in reflector.views.named}
        self._added: Inbox[None] = Inbox(most=1)

    async def of(self, view: View) -> Mirror:
        if view not in self._mirrors:
            self._mirrors[view] = Mirror(self.reflector, view, self._pods)
            self._added.put(None)
        mirror = self._mirrors[view]
        await mirror.started.wait()
        return mirror

    async def run(self) -> None:
        running: dict[View, asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as tasks:
            while True:
                for view, mirror in self._mirrors.items():
                    if view not in running:
                        running[view] = tasks.create_task(self._follow(view, mirror))
                    mirror.refresh()
                await self._added.take(self.mark_alive() + timing.POLL * self.interval)
                running = {view: task for view, task in running.items() if not task.done()}

    async def _follow(self, view: View, mirror: Mirror) -> None:
        await mirror.follow()
        del self._mirrors[view]
