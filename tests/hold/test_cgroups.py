"""Finding and reading a container's cgroup, with the files of each kind of machine."""

import pytest

from lease_identity import LinuxStats
from lease_identity.hold.stats import find_cgroup

V1_MEMORY = {
    "memory.usage_in_bytes": "5000\n",
    "memory.stat": "rss 1\ntotal_rss 3000\ntotal_inactive_file 1000\ntotal_pgfault 7\n",
    "cgroup.procs": "1\n9\n9\n",
}
V1_CPU = {"cpuacct.usage": "1500000000\n"}
V2 = {
    "memory.current": "5000\n",
    "memory.stat": "anon 3000\nfile 2000\ninactive_file 1000\npgfault 7\n",
    "cpu.stat": "usage_usec 1500000\nuser_usec 1\n",
    "cgroup.procs": "1\n9\n",
}
USAGE = LinuxStats(
    cpu_seconds=1.5,
    working_set_bytes=4000,
    page_faults=7,
    process_count=2,
    rss_bytes=3000,
    usage_bytes=5000,
)
IN_POD = "/kubepods.slice/pod1/c1"


def write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)


def version_1(root, path, mounted, folder="", extra=None):
    controllers = {"memory": V1_MEMORY, "cpu,cpuacct": V1_CPU}
    mount = "40 36 0:36 {0} /sys/fs/cgroup/{1} ro master:7 - cgroup cgroup rw,{1}\n"
    own = {
        "cgroup": "".join(f"4:{name}:{path}\n" for name in controllers) + "0::/\n",
        "mountinfo": "".join(mount.format(mounted, name) for name in controllers),
    }
    write(root / "proc/self", own)
    for name, files in controllers.items():
        write(root / f"sys/fs/cgroup/{name}{folder}", files | (extra or {}))


def version_2(root, path, files=V2):
    mount = "30 24 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw,nsdelegate\n"
    write(root / "proc/self", {"cgroup": f"0::{path}\n", "mountinfo": mount})
    write(root / f"sys/fs/cgroup{path}", files)


@pytest.mark.parametrize(
    "lay_out",
    [
        lambda root: version_1(root, IN_POD, IN_POD),
        lambda root: version_1(root, "/", "/"),
        lambda root: version_2(root, "/"),
        lambda root: version_2(root, IN_POD),
    ],
    ids=["v1", "v1 in a cgroup namespace", "v2", "v2 and privileged"],
)
def test_in_a_container(tmp_path, lay_out):
    lay_out(tmp_path)
    assert find_cgroup(tmp_path).read() == USAGE


@pytest.mark.parametrize(
    "lay_out",
    [
        lambda root: version_1(root, "/", "/", extra={"release_agent": ""}),
        lambda root: version_1(root, "/user.slice", "/", "/user.slice"),
        lambda root: version_2(root, "/", {"cpu.stat": "usage_usec 1\n"}),
        lambda root: version_2(root, "/user.slice/session-1.scope"),
        lambda root: None,
    ],
    ids=["v1 root", "v1 login", "v2 root", "v2 login", "no /proc"],
)
def test_outside_a_container(tmp_path, lay_out):
    lay_out(tmp_path)
    assert find_cgroup(tmp_path) is None


def test_a_number_that_cannot_be_read_is_absent(tmp_path):
    version_2(tmp_path, "/", {"memory.current": "5000\n", "cpu.stat": "usage_usec max\n"})
    assert find_cgroup(tmp_path).read() == LinuxStats(usage_bytes=5000)
