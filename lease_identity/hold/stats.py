"""Measuring the holder's resource use for `--stats`."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from lease_identity.lease.stats import LinuxStats, Stats, WindowsStats
from lease_identity.runtime.settings import SettingError

_V2 = ""  # In /proc/self/cgroup, the line of cgroup v2 names no controller.


class Cgroup(NamedTuple):
    memory: Path
    cpu: Path | None
    v2: bool

    def read(self) -> LinuxStats:
        memory = _read_table(self.memory / "memory.stat")
        if self.v2:
            usage = _read_number(self.memory / "memory.current")
            cpu, per_second = _read_table(self.memory / "cpu.stat").get("usage_usec"), 1e6
            inactive, rss, faults = map(memory.get, ("inactive_file", "anon", "pgfault"))
        else:
            usage = _read_number(self.memory / "memory.usage_in_bytes")
            cpu, per_second = _read_number(self.cpu / "cpuacct.usage") if self.cpu else None, 1e9
            names = "total_inactive_file", "total_rss", "total_pgfault"
            inactive, rss, faults = map(memory.get, names)
        # pids.current would count threads.
        processes = {*_read(self.memory / "cgroup.procs").split()}
        # The working set is defined as the kubelet does, so it can be compared with `kubectl top`.
        working_set = None if usage is None or inactive is None else max(0, usage - inactive)
        return LinuxStats(
            cpu_seconds=None if cpu is None else round(cpu / per_second, 3),
            working_set_bytes=working_set,
            page_faults=faults,
            process_count=len(processes) or None,
            rss_bytes=rss,
            usage_bytes=usage,
        )


def find_cgroup(root: Path = Path("/")) -> Cgroup | None:
    """None outside a container: a cgroup there may be a whole login session, or the machine."""
    folders = dict(_own_folders(root))
    # Only the machine's root cgroup has release_agent in v1, and lacks memory.current in v2.
    if (v1 := folders.get("memory")) and not (v1 / "release_agent").exists():
        cpu = folders.get("cpuacct")
        return Cgroup(v1, None if cpu and (cpu / "release_agent").exists() else cpu, v2=False)
    if (v2 := folders.get(_V2)) and (v2 / "memory.current").exists():
        return Cgroup(v2, v2, v2=True)
    return None


def _own_folders(root: Path) -> Iterator[tuple[str, Path]]:
    paths: dict[str, PurePosixPath] = {}
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        paths |= dict.fromkeys(controllers.split(","), PurePosixPath(path))
    for line in _read(root / "proc/self/mountinfo").splitlines():
        fields = line.split(" ")
        mounted, mount_point, kind, options = fields[3], fields[4], fields[-3], fields[-1]
        for controller in {"cgroup": options.split(","), "cgroup2": [_V2]}.get(kind, ()):
            if (ours := paths.get(controller)) is None or not ours.is_relative_to(mounted):
                continue
            inside = ours.relative_to(mounted)
            # A runtime mounts a container's own cgroup. A privileged container sees them all.
            if not inside.parts or inside.parts[0].startswith("kubepods"):
                yield controller, root / mount_point.lstrip("/") / inside


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _read_number(path: Path) -> int | None:
    return int(text) if (text := _read(path).strip()).isdecimal() else None


def _read_table(path: Path) -> dict[str, int]:
    rows = (line.partition(" ") for line in _read(path).splitlines())
    return {name: int(number) for name, _, number in rows if number.isdecimal()}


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
