"""Finding and downloading the programs. The download tests reach the real conda-forge."""

import subprocess
import sys

import pytest

from lease_identity.local import ControlPlaneError
from lease_identity.local.binaries import find_binaries
from tests.support.leftovers import folders
from tests.support.programs import require_linux
from tests.support.waiting import wait_until

FIND = "from lease_identity.local.binaries import find_binaries; print(find_binaries().kubectl)"


@pytest.fixture
def assets():
    """A folder with the three real programs."""
    return find_binaries().etcd.parent


@pytest.fixture
def empty_cache(assets, tmp_path, monkeypatch):
    require_linux("conda-forge's control plane", machine="x86_64")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("ENVTEST_INDEX_URL", raising=False)
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    return tmp_path / "lease-identity"


@pytest.fixture
def without_rattler(empty_cache, monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)


def start_finding():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", FIND], text=True, **pipes)


def test_after_a_killed_download_three_processes_at_once_download_once(empty_cache):
    with start_finding() as killed:
        wait_until(lambda: list(empty_cache.glob("*.partial/packages/*")), timeout=120)
        killed.kill()
    assert [folder.suffix for folder in folders(empty_cache)] == [".partial"]

    racers = [start_finding() for _ in range(3)]
    outputs, logs = zip(*(racer.communicate() for racer in racers), strict=True)

    log = "".join(logs)
    assert [racer.returncode for racer in racers] == [0, 0, 0], log
    assert log.count("downloaded kubernetes-server") == 1
    assert "\x1b" not in log
    [prefix] = folders(empty_cache)
    assert set(outputs) == {f"{prefix}/bin/kubectl\n"}
    assert b"Client Version" in subprocess.check_output([outputs[0].strip(), "version", "--client"])


def test_a_release_that_does_not_exist_is_named_and_leaves_no_folder(empty_cache):
    with pytest.raises(ControlPlaneError, match=r"cannot get Kubernetes 1\.999\.\* from conda"):
        find_binaries("1.999")

    assert folders(empty_cache) == []


@pytest.mark.parametrize("version", ["latest", "1", "../1.29", ""])
def test_a_malformed_version_is_refused(version):
    with pytest.raises(ControlPlaneError, match=r"not a release such as '1\.29'"):
        find_binaries(version)


def test_a_cache_that_cannot_be_written_is_named(empty_cache):
    empty_cache.write_text("a file is in the way")

    with pytest.raises(ControlPlaneError, match="set XDG_CACHE_HOME"):
        find_binaries()


def test_a_missing_extra_is_named(without_rattler):
    with pytest.raises(ControlPlaneError, match=r"pip install '\.\[local\]'"):
        find_binaries()


def test_kubebuilder_assets_are_used_unless_they_are_another_release(
    assets, without_rattler, monkeypatch
):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(assets))
    banner = subprocess.check_output([assets / "kube-apiserver", "--version"], text=True)
    release = banner.split(" v")[1].rpartition(".")[0]

    assert find_binaries().etcd == assets / "etcd"
    assert find_binaries(release).etcd == assets / "etcd"
    with pytest.raises(ControlPlaneError, match="needs the 'local' extra"):
        find_binaries(release[:-1])


def test_a_program_missing_from_kubebuilder_assets_is_named(assets, tmp_path, monkeypatch):
    (tmp_path / "etcd").symlink_to(assets / "etcd")
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))

    with pytest.raises(ControlPlaneError, match=r"no executable kube-apiserver, kubectl.*ASSETS"):
        find_binaries()
