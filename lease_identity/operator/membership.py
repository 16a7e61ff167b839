"""What `install()` returns."""

import asyncio
import contextlib
import signal
from concurrent.futures import InvalidStateError

import kopf

from lease_identity.kube.cluster import Cluster
from lease_identity.lease.requirements import RequirementError
from lease_identity.library.assembly import operator_instance
from lease_identity.library.group import Group
from lease_identity.library.identity import BaseIdentity
from lease_identity.library.instance import Instance, Instances
from lease_identity.library.publisher import Publisher
from lease_identity.library.settings import OperatorSettings
from lease_identity.operator.sharding.call import Handler
from lease_identity.operator.sharding.handlers import ShardedHandler, Sharding
from lease_identity.ownership.holdings import Holdings
from lease_identity.runtime.logs import log
from lease_identity.runtime.manager import LoopDied
from lease_identity.runtime.manager_thread import ManagerThread, leave_async
from lease_identity.runtime.threads import latch

_WHY_NO_PEERING = (
    "a replica that kopf's peering has paused would keep its keys, and never serve them"
)


def _turn_off_peering(settings: kopf.OperatorSettings) -> None:
    """By default, kopf uses peering if the cluster has it. To ask for it is an error."""
    peering = settings.peering
    if peering.standalone:
        return
    if peering.mandatory or peering.priority:
        raise kopf.PermanentError(
            f"this operator takes keys, and cannot use peering: {_WHY_NO_PEERING}; "
            "remove --peering, --priority and --dev, and run it with --standalone"
        )
    peering.standalone = True
    line = "kopf's peering is off, as with --standalone, because this operator takes keys"
    log.info(line, extra={"event": "peering_off"})


def _stop_if_refused(thread: ManagerThread) -> None:
    """A handler has no other way to stop its operator."""
    if thread.refusal is not None:
        signal.raise_signal(signal.SIGTERM)


class Membership:
    """An operator's place in its group: its `identity`, and its `group`."""

    def __init__(
        self,
        settings: OperatorSettings,
        *,
        installed: bool = False,
        takes_keys: bool = False,
        grace: float | None = None,
    ) -> None:
        """Unless it is `installed` in a program, this is `lease-identity run`."""

        def assemble(cluster: Cluster) -> Instance:
            instance = operator_instance(cluster, settings, has_group=installed, grace=grace)
            if takes_keys and instance.publisher and instance.publisher.taker:
                instance.publisher.taker.holdings.take_keys()
            return instance

        self.settings = settings
        self._installed = installed
        self._instances = Instances(settings, assemble)
        self.identity = BaseIdentity(self._instances)
        self._group = OperatorGroup(self._instances)
        self.group: Group = self._group
        self._sharding = Sharding()

    def sharded(self, handler: Handler) -> ShardedHandler:
        """Put it under a kopf decorator. The handler then runs only on the owner of the object."""
        return self._sharding.decorate(handler)

    @property
    def instance(self) -> Instance:
        return self._instances.current

    @property
    def thread(self) -> ManagerThread:
        return self.instance.thread

    async def start(self) -> None:
        """Return when the servers listen, and a program's own handlers may run."""
        # A program may run kopf more than once, as its tests do.
        if self._installed and self.thread.stopped:
            with contextlib.suppress(LoopDied):
                await self.stop()  # The last instance may still have the ports.
        await asyncio.wrap_future((self._instances if self._installed else self.thread).start())
        if self._installed:
            await self._wait_until_checked()

    def adapt(self, settings: kopf.OperatorSettings) -> None:
        """After the operator's own startup handlers. Raises `kopf.PermanentError`."""
        publisher = self.instance.publisher
        assert publisher is not None
        assert publisher.taker is not None
        if self._sharding.is_used or publisher.taker.holdings.takes_keys:
            _turn_off_peering(settings)
        self._group.may_be_paused = not settings.peering.standalone
        if self._sharding.is_used:
            self._sharding.start(self.instance, settings)

    async def _wait_until_checked(self) -> None:
        granted, thread = self.instance.heartbeat.requirements.granted, self.thread
        either = latch()

        def wake(_: object) -> None:
            with contextlib.suppress(InvalidStateError):  # The other one came first.
                either.set_result(None)

        granted.add_done_callback(wake)
        thread.ended.add_done_callback(wake)
        try:
            await asyncio.wrap_future(either)
        except asyncio.CancelledError:  # kopf runs no cleanup after a startup that was cut short.
            await self.stop()
            raise
        if thread.refusal is not None or not granted.done():
            thread.ended.result()
        thread.ended.add_done_callback(lambda _: _stop_if_refused(thread))

    async def stop(self) -> None:
        await self._sharding.stop()
        with contextlib.suppress(RequirementError):  # It has been logged.
            await leave_async(self.thread)


class OperatorGroup(Group):
    """The operator's startup enters it, and the cleanup leaves it.

    Many operators never serve keys. So a replica takes keys only after it has asked for some.
    """

    def __init__(self, instances: Instances) -> None:
        self._instances = instances
        self.may_be_paused = False

    def _holdings(self) -> Holdings:
        if self.may_be_paused:
            raise RuntimeError(
                f"this replica cannot take keys: {_WHY_NO_PEERING}; "
                "run it with --standalone, or pass takes_keys=True to install()"
            )
        return super()._holdings()

    def _publisher(self) -> Publisher | None:
        return self._instances.current.publisher

    def _start(self) -> ManagerThread:
        raise RuntimeError("the operator enters this Group by itself; use it without `with`")
