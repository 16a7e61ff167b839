"""Measuring the holder's resource use for `--stats`."""

import contextlib
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from lease_identity.core.errors import SettingError
from lease_identity.core.stats import LinuxStats, Stats, WindowsStats
from lease_identity.hold.cgroups import find_cgroup


class Meter(NamedTuple):
    scope: str
    usage: Callable[[], LinuxStats | WindowsStats]

    def read(self) -> Stats | None:
        """A failure costs only the stats, and never the renewal."""
        with contextlib.suppress(OSError):
            if isinstance(usage := self.usage(), LinuxStats):
                return Stats(scope=self.scope, linux=usage)
            return Stats(scope=self.scope, windows=usage)
        return None


def make_meter() -> Meter:
    if sys.platform == "win32":
        return Meter("process", _windows_process)
    if sys.platform != "linux":
        raise SettingError("stats", "this needs Linux or Windows; remove this setting")
    cgroup = find_cgroup()
    return Meter("container", cgroup.read) if cgroup else Meter("process", _linux_process)


if sys.platform == "win32":
    import psutil

    def _windows_process() -> WindowsStats:
        try:
            memory = psutil.Process().memory_info()
        except psutil.Error as error:
            raise OSError from error
        return WindowsStats(
            cpu_seconds=round(time.process_time(), 3),
            working_set_bytes=memory.wset,
            page_faults=memory.num_page_faults,
            process_count=1,
            commit_bytes=memory.private,
        )

else:
    import resource

    def _linux_process() -> LinuxStats:
        pages = int(Path("/proc/self/statm").read_bytes().split()[1])
        resident = pages * os.sysconf("SC_PAGE_SIZE")
        usage = resource.getrusage(resource.RUSAGE_SELF)
        return LinuxStats(
            cpu_seconds=round(time.process_time(), 3),
            working_set_bytes=resident,
            page_faults=usage.ru_minflt + usage.ru_majflt,
            process_count=1,
            rss_bytes=resident,
        )
