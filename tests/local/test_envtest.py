"""The download from an envtest index. Every test uses a mirror on loopback."""

import asyncio
import os
import platform
import pwd
import signal
import ssl
import stat
import subprocess
import sys
import threading
import traceback

import pytest

from lease_identity.local import ControlPlane, ControlPlaneError, envtest
from lease_identity.local.binaries import find_binaries
from tests.local.mirror import FOLDER, INDEX, PROGRAMS, head, pack, serving
from tests.support.certificates import Authority
from tests.support.leftovers import folders
from tests.support.ports import free_port
from tests.support.programs import require_linux
from tests.support.waiting import wait_until

HERE = envtest.this_platform()
FIND = """
import signal
from lease_identity.local.binaries import find_binaries

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
print(find_binaries().kubectl)
"""


@pytest.fixture(scope="module")
def real_programs():
    """Its scope makes it run before `mirror` hides the user's cache."""
    return find_binaries().etcd.parent


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache" / "lease-identity"


@pytest.fixture(autouse=True)
def mirror(cache, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache.parent))
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)  # Each download would parse the public CAs.
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setitem(sys.modules, "rattler", None)  # Only conda-forge needs it.
    with serving() as mirror:
        monkeypatch.setenv("ENVTEST_INDEX_URL", mirror.index)
        monkeypatch.setattr(envtest, "OFFICIAL_INDEX", mirror.index)
        yield mirror


@pytest.fixture
def refusal(cache):
    """Returns the error of a download that fails, and checks that it leaves nothing."""

    def refusal(version=None):
        with pytest.raises(ControlPlaneError) as caught:
            find_binaries(version)
        assert folders(cache) == []
        assert str(caught.value).isprintable()
        assert "hunter2" not in "".join(traceback.format_exception(caught.value))
        return str(caught.value)

    return refusal


def chosen(version=None):
    return find_binaries(version).etcd.read_text()


def replying(raw):
    return lambda request: request.wfile.write(raw)


def test_a_control_plane_starts_from_an_archive_of_the_real_programs(real_programs, mirror, cache):
    files = {f"{FOLDER}/{name}": real_programs / name for name in PROGRAMS}
    mirror.publish("1.34.0", HERE, pack(files))

    with ControlPlane() as plane:
        assert plane.kubectl.is_relative_to(cache)
        command = [plane.kubectl, "--kubeconfig", plane.kubeconfig, "get", "--raw", "/readyz"]
        assert subprocess.check_output(command) == b"ok"


@pytest.mark.parametrize(
    ("system", "machine", "build"),
    [
        ("darwin", "arm64", "darwin-arm64"),
        ("darwin", "x86_64", "darwin-amd64"),
        ("linux", "aarch64", "linux-arm64"),
        ("linux", "s390x", "linux-s390x"),
    ],
)
def test_other_platforms_use_the_official_index(system, machine, build, mirror, monkeypatch):
    for each in ("darwin-amd64", "darwin-arm64", "linux-amd64", "linux-arm64", "linux-s390x"):
        mirror.publish("1.34.0", each)
    monkeypatch.setenv("ENVTEST_INDEX_URL", "")
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr(platform, "machine", lambda: machine)

    assert chosen() == f"envtest-v1.34.0-{build}.tar.gz"


@pytest.mark.parametrize(
    ("version", "release"),
    [(None, "1.100.0"), ("1.29", "1.29.10"), ("1.29.1", "1.29.1"), ("1.3", "1.3.0")],
)
def test_the_newest_matching_release_is_chosen(version, release, mirror):
    for each in ("1.29.1", "1.100.0", "1.29.10", "2.0.0", "1.29.4", "1.3.0", "1.34.0"):
        mirror.publish(each, HERE)
    for each in ("1.101.0-alpha.3", "1.29.11-rc.0"):
        mirror.publish(each, HERE)
    mirror.publish("1.102.0", "plan9-mips")

    assert chosen(version) == f"envtest-v{release}-{HERE}.tar.gz"


def test_it_downloads_once_even_inside_an_event_loop(mirror, capsys):
    path = mirror.publish("1.34.0", HERE)

    async def find():
        return find_binaries()

    assert asyncio.run(find()) == find_binaries()
    assert mirror.asked == [INDEX, f"/releases{path}", path]
    start, end = capsys.readouterr().err.splitlines()
    assert f"from {mirror.index}, once" in start
    assert end == f"  downloaded {path[1:]} (0.0 MB)"


@pytest.mark.parametrize("terminal", ["0", "1"])
def test_a_mirror_may_use_relative_links_and_leave_out_sizes(terminal, mirror, monkeypatch, capsys):
    for name in ("TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.setenv(name, terminal)
    monkeypatch.setenv("TERM", "xterm")
    name = f"envtest-v1.34.0-{HERE}.tar.gz"
    archive = pack({f"{FOLDER}/{each}": bytes(10**6) for each in PROGRAMS})
    path = mirror.publish("1.34.0", HERE, archive, selfLink=name)
    mirror.files[path] = replying(b"HTTP/1.0 200 OK\r\n\r\n" + archive)

    assert find_binaries().etcd.stat().st_size == 10**6
    assert ("3.0/3.0 MB" if terminal == "1" else f"{name} (3.0 MB)") in capsys.readouterr().err


@pytest.mark.parametrize(
    ("number", "left"),
    [(signal.SIGINT, []), (signal.SIGKILL, [".partial"])],
    ids=["ctrl-c", "kill"],
)
def test_after_a_stopped_download_two_processes_download_once(number, left, mirror, cache):
    path = mirror.publish("1.34.0", HERE)
    archive, go_on = mirror.files[path], threading.Event()

    def stall(request):
        request.wfile.write(head(len(archive)) + archive[:100])
        request.rfile.read()

    def wait_then_send(request):
        go_on.wait(60)
        request.wfile.write(head(len(archive)) + archive)

    def start_finding():
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen([sys.executable, "-c", FIND], text=True, **pipes)

    mirror.files[path] = stall
    with start_finding() as stopped:
        wait_until(lambda: path in mirror.asked)
        stopped.send_signal(number)
        stopped.communicate(timeout=20)
    assert stopped.returncode == -number
    assert [folder.suffix for folder in folders(cache)] == left

    mirror.files[path] = wait_then_send
    with start_finding() as first, start_finding() as second:
        said = sorted(each.stderr.readline().split()[0] for each in (first, second))
        go_on.set()
        outputs = {each.communicate()[0] for each in (first, second)}

    assert said == ["Downloading", "Waiting"]
    [prefix] = folders(cache)
    assert outputs == {f"{prefix}/bin/kubectl\n"}
    assert mirror.asked.count(path) == 2


def test_only_the_three_programs_are_unpacked_and_only_into_the_cache(mirror, cache, tmp_path):
    names = [f"{tmp_path}/etcd", "../../../../kubectl", "up/kube-apiserver", f"{FOLDER}/other"]
    archive = pack(dict.fromkeys(names, b"program"), links={"up": str(tmp_path)})
    mirror.publish("1.34.0", HERE, archive)

    folder = find_binaries().etcd.parent

    files = {path for path in tmp_path.rglob("*") if path.is_file() and path.suffix != ".lock"}
    assert files == {folder / name for name in PROGRAMS}
    assert {stat.filemode(path.lstat().st_mode) for path in files} == {"-rwxr-xr-x"}


def test_a_missing_program_is_named_and_a_link_does_not_count(mirror, refusal):
    archive = pack({f"{FOLDER}/etcd": b"program"}, links={f"{FOLDER}/kubectl": "etcd"})
    mirror.publish("1.34.0", HERE, archive)

    assert f"envtest-v1.34.0-{HERE}.tar.gz has no kube-apiserver, kubectl" in refusal()


@pytest.mark.parametrize(
    "archive", [b"<html>", pack({"etcd": bytes(50_000)})[:30_000]], ids=["a page", "half"]
)
def test_an_archive_that_was_published_broken_is_named(archive, mirror, refusal):
    mirror.publish("1.34.0", HERE, archive)

    assert f"cannot unpack envtest-v1.34.0-{HERE}.tar.gz" in refusal()


@pytest.mark.parametrize("listed", ["0" * 128, "", None])
def test_an_archive_with_another_hash_is_not_used(listed, mirror, refusal):
    mirror.publish("1.34.0", HERE, hash=listed)

    assert f"does not have the SHA-512 that {mirror.index} lists" in refusal()


def test_a_missing_build_is_named_with_what_exists(mirror, refusal):
    mirror.publish("1.34.0", "plan9-mips")
    assert f"has no build for {HERE} (it has plan9-mips)" in refusal()

    for release in ("1.29.4", "1.28.0", "1.35.0-beta.0"):
        mirror.publish(release, HERE)
    assert f"has no Kubernetes 1.35 for {HERE} (it has 1.28.0, 1.29.4)" in refusal("1.35")
    assert f"has no Kubernetes >=1.30,<2 for {HERE}" in refusal()


@pytest.mark.parametrize("broken", ["index", "archive"])
@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (None, "the server answered 404"),
        (replying(head(100) + b"releases:"), "ended before the file was complete"),
        (
            replying(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n64\r\nreleases:"),
            "ended before the file was complete",
        ),
        (replying(b""), "closed connection"),
        (replying(b"SSH-2.0\x1b\r\n"), "not valid HTTP"),
    ],
    ids=["missing", "cut", "cut chunk", "nothing", "another protocol"],
)
def test_a_failed_download_names_the_file_and_the_cause(broken, reply, cause, mirror, refusal):
    archive = mirror.publish("1.34.0", HERE)
    path = INDEX if broken == "index" else archive
    mirror.files[path] = reply

    message = refusal()

    assert f"{path} (" in message
    assert cause in message


def test_a_silent_server_is_given_up_on(mirror, refusal, monkeypatch):
    monkeypatch.setattr(envtest, "SILENCE_SECONDS", 0.2)
    mirror.files[INDEX] = lambda request: request.rfile.read()

    assert "(no answer for 0.2s)" in refusal()


def test_an_unreachable_host_is_named_without_the_query(refusal, monkeypatch, capsys):
    index = f"http://127.0.0.1:{free_port()}{INDEX}"
    monkeypatch.setenv("ENVTEST_INDEX_URL", f"{index}?token=hunter2")

    assert f"cannot download {index} (Connection refused)" in refusal()
    assert "hunter2" not in capsys.readouterr().err


def test_the_proxy_variables_are_used(mirror, refusal, monkeypatch):
    index = f"http://127.0.0.1:{free_port()}{INDEX}"
    mirror.files[index] = b"releases: {}"
    monkeypatch.setenv("ENVTEST_INDEX_URL", index)
    monkeypatch.setenv("no_proxy", "")
    monkeypatch.setenv("http_proxy", mirror.url)
    assert "(it has none)" in refusal()

    monkeypatch.setenv("http_proxy", "http:/me:hunter2@127.0.0.1")
    assert "the proxy's URL, is not valid" in refusal()


def test_the_servers_certificate_is_checked(tmp_path, refusal, monkeypatch):
    authority, pair = Authority("mirror"), tmp_path / "pair"
    pair.write_text("".join(authority.issue("localhost")))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pair)
    with serving(tls) as secure:
        path = secure.publish("1.34.0", HERE)
        monkeypatch.setenv("ENVTEST_INDEX_URL", secure.index)
        assert "certificate" in refusal()

        require_linux("trusting a CA through SSL_CERT_FILE")
        monkeypatch.setenv("SSL_CERT_FILE", os.fspath(authority.save(tmp_path / "ca")))
        assert chosen() == path[1:]


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"<html>Log in</html>",
        b"\x1f\x8b\x08",
        b"releases:",
        b"releases: [a]",
        b"releases: {v1.34.0: {envtest-v1.34.0-linux-arm64.tar.gz: {selfLink: a}}}",
    ],
)
def test_something_else_than_an_index_is_refused(content, mirror, refusal):
    mirror.files[INDEX] = content

    assert f"{mirror.index} is not an envtest index" in refusal()


@pytest.mark.parametrize(
    "url",
    ["file://{folder}/file", "http://me:hunter2@{address}/", "http://[", "http://127.0.0.1:x"],
)
def test_only_plain_http_urls_are_followed(url, mirror, refusal, monkeypatch, tmp_path):
    url = url.format(folder=tmp_path, address=mirror.url.removeprefix("http://"))
    mirror.publish("1.34.0", HERE, selfLink=url)
    assert "the selfLink of envtest-v1.34.0" in refusal()

    monkeypatch.setenv("ENVTEST_INDEX_URL", url)
    assert "ENVTEST_INDEX_URL must be an http or https URL" in refusal()


@pytest.mark.parametrize("variable", ["XDG_CACHE_HOME", "KUBEBUILDER_ASSETS"])
def test_a_folder_that_cannot_be_searched_is_named(variable, refusal, monkeypatch, tmp_path):
    """A long name stands for a missing permission, which would not stop root."""
    monkeypatch.setenv(variable, str(tmp_path / ("x" * 300)))

    message = refusal()

    assert "x" * 300 in message
    assert variable in message


def test_a_user_without_a_home_is_told_what_to_set(refusal, monkeypatch):
    for name in ("XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)
    unknown = max(user.pw_uid for user in pwd.getpwall()) + 12345
    monkeypatch.setattr(os, "getuid", lambda: unknown)

    assert "no home folder: set XDG_CACHE_HOME" in refusal()


def test_on_windows_it_can_be_imported_and_says_what_it_needs():
    program = """
import ssl, subprocess, sys, urllib.request, rich.progress  # These look at the real platform.
sys.platform, sys.modules["fcntl"] = "win32", None
from lease_identity.local import ControlPlane, ControlPlaneError
try:
    ControlPlane().__enter__()
except ControlPlaneError as error:
    print(error)
"""
    [line] = subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()

    assert "needs Linux or macOS" in line
