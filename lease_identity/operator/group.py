"""The `Group` of `install()`. It uses the operator's own watch."""

from lease_identity.library.group import Group
from lease_identity.library.group_run import GroupRun
from lease_identity.library.holding import Holding
from lease_identity.manager.runnable import find_runnable
from lease_identity.manager.thread import ManagerThread
from lease_identity.watch.publisher import Publisher


class OperatorGroup(Group):
    """The operator's startup enters it, and the cleanup leaves it.

    Many operators never serve keys. So a replica takes keys only after it has asked about them.
    """

    def __init__(self, holding: Holding) -> None:
        self._holding = holding
        self._found: GroupRun | None = None

    def _run(self) -> GroupRun | None:
        thread, run = self._holding.run.thread, self._found
        if run is None or run.thread is not thread:  # A search for each `owns()` would be slow.
            publisher = find_runnable(thread.manager.runnables, Publisher)
            run = self._found = GroupRun(thread, publisher) if publisher else None
        return run

    def _start(self) -> ManagerThread:
        raise RuntimeError("the operator enters this Group by itself; use it without `with`")
