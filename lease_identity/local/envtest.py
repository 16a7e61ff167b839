"""The programs from an envtest archive of kubernetes-sigs/controller-tools.

Its index lists the archives, in no order:

    releases:
      v1.29.4:
        envtest-v1.29.4-darwin-arm64.tar.gz: {hash: <SHA-512 in hex>, selfLink: <URL>}
"""

import gzip
import hashlib
import http.client
import platform
import re
import shutil
import ssl
import sys
import tarfile
import urllib.error
import urllib.request
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urljoin, urlsplit

import yaml

from lease_identity.local.errors import OTHER_WAY, ControlPlaneError
from lease_identity.local.install import (
    PROGRAMS,
    DownloadDisplay,
    Release,
    as_range,
    install,
    is_release_of,
    parse_release,
    show_release,
)

OFFICIAL_INDEX = (
    "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml"
)

# A pre-release, such as v1.35.0-alpha.3, does not match.
_ARCHIVE_NAME = re.compile(r"envtest-v(\d+\.\d+\.\d+)-(\w+-\w+)\.tar\.gz")
_GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}

SILENCE_SECONDS = 30.0
_PIECE_BYTES = 2**18


@dataclass(frozen=True)
class _Archive:
    name: str
    release: Release
    platform: str
    link: str
    sha512: str


def this_platform() -> str:
    """In Go's words, such as darwin-arm64."""
    machine = platform.machine()
    return f"{sys.platform}-{_GO_ARCHITECTURES.get(machine, machine)}"


def install_from_envtest(prefix: Path, version: str | None, mirror: str | None) -> None:
    """Put the newest release that matches `version` in `<prefix>/bin`."""
    index = mirror or OFFICIAL_INDEX
    if not is_plain_url(index):
        raise ControlPlaneError(
            "ENVTEST_INDEX_URL must be an http or https URL, with no user name or password"
        )
    install(prefix, shown(index), lambda staging, _: _download(index, version, staging))


def _download(index: str, version: str | None, staging: Path) -> None:
    archive = _choose(_read_index(index), version, index)
    file = staging / archive.name
    if _save(_locate(archive, index), file) != archive.sha512:
        raise ControlPlaneError(
            f"{archive.name} does not have the SHA-512 that {shown(index)} lists, "
            f"so it is damaged or was changed: try again, {OTHER_WAY}"
        )
    _unpack(file, staging / "prefix" / "bin")


def _read_index(index: str) -> list[_Archive]:
    content = b"".join(piece for piece, _ in fetch(index))
    try:
        document: Any = yaml.load(content, yaml.BaseLoader)  # Every value stays a string.
        return [
            _Archive(name, parse_release(parts[1]), parts[2], each["selfLink"], each["hash"])
            for release in document["releases"].values()
            for name, each in release.items()
            if (parts := _ARCHIVE_NAME.fullmatch(name))
        ]
    except (yaml.YAMLError, AttributeError, KeyError, TypeError):
        raise ControlPlaneError(
            f"{shown(index)} is not an envtest index, with a hash and a selfLink for each archive: "
            f"set ENVTEST_INDEX_URL to a copy of envtest-releases.yaml, {OTHER_WAY}"
        ) from None


def _choose(archives: list[_Archive], version: str | None, index: str) -> _Archive:
    here = this_platform()
    builds = sorted((each for each in archives if each.platform == here), key=lambda a: a.release)
    if matching := [each for each in builds if is_release_of(each.release, version)]:
        return matching[-1]
    if builds:
        offered = ", ".join(show_release(each.release) for each in builds)
        problem = f"no Kubernetes {version or as_range(None)} for {here}"
        advice = "choose one of those versions"
    else:
        offered = ", ".join(sorted({each.platform for each in archives})) or "none"
        problem, advice = f"no build for {here}", "use another platform"
    raise ControlPlaneError(
        f"{shown(index)} has {problem} (it has {offered}): {advice}, {OTHER_WAY}"
    )


def _locate(archive: _Archive, index: str) -> str:
    """A mirror may give a link that is relative to its index."""
    try:
        url = urljoin(index, archive.link)
    except (TypeError, ValueError):
        url = ""
    if not is_plain_url(url):
        raise ControlPlaneError(
            f"in {shown(index)}, the selfLink of {archive.name} must be an http or https URL, "
            "with no user name or password"
        )
    return url


def _save(url: str, file: Path) -> str:
    """Returns the SHA-512 of what was saved."""
    digest = hashlib.sha512()
    with file.open("wb") as output, DownloadDisplay() as display:
        for piece, size in fetch(url):
            output.write(piece)
            digest.update(piece)
            display.update(file.name, output.tell(), size)
        display.update(file.name, output.tell(), output.tell())
    return digest.hexdigest()


def _unpack(file: Path, folder: Path) -> None:
    """Copy out the three programs. No path, link, owner or mode in the archive is used."""
    folder.mkdir(parents=True)
    try:
        with tarfile.open(file, "r:gz") as tar:
            for member in tar:
                name = PurePosixPath(member.name).name
                if name in PROGRAMS and member.isfile() and (content := tar.extractfile(member)):
                    with (folder / name).open("wb") as program:
                        shutil.copyfileobj(content, program)
                    (folder / name).chmod(0o755)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise ControlPlaneError(
            f"cannot unpack {file.name} ({error}): choose another version, {OTHER_WAY}"
        ) from error
    if missing := [name for name in PROGRAMS if not (folder / name).exists()]:
        raise ControlPlaneError(
            f"{file.name} has no {', '.join(missing)}: choose another version, {OTHER_WAY}"
        )


def is_plain_url(url: str) -> bool:
    """Whether it is an HTTP URL with no login. urllib would take a login for part of the host."""
    try:
        parts = urlsplit(url)
        has_address = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and has_address and parts.username is None


def shown(url: str) -> str:
    """The URL without its query, which may hold a token."""
    return url.partition("?")[0]


def fetch(url: str) -> Iterator[tuple[bytes, int | None]]:
    """Yield each piece of the file, and the file's size if the server tells it."""
    # A new opener, because the program may have installed its own as the default.
    opener = urllib.request.build_opener(urllib.request.HTTPSHandler(context=_trust()))
    try:
        with opener.open(url, timeout=SILENCE_SECONDS) as reply:
            size = reply.length
            while piece := reply.read1(_PIECE_BYTES):
                yield piece, size
            if reply.length:  # Reading in pieces does not raise this by itself.
                raise http.client.IncompleteRead(b"")
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise ControlPlaneError(
            f"cannot download {shown(url)} ({_cause(error)}): "
            f"check the network and try again, set ENVTEST_INDEX_URL to a mirror, {OTHER_WAY}"
        ) from None


def _trust() -> ssl.SSLContext:
    if sys.platform == "darwin":  # Python from python.org has no certificates of its own there.
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return ssl.create_default_context()


def _cause(error: BaseException | str) -> str:
    match error:
        case urllib.error.HTTPError():
            error.close()
            return f"the server answered {error.code}"
        case urllib.error.URLError():
            return _cause(error.reason)
        case TimeoutError():
            return f"no answer for {SILENCE_SECONDS:g}s"
        case http.client.IncompleteRead():
            return "the connection ended before the file was complete"
        case OSError():
            return error.strerror or str(error)
        case ValueError() | http.client.InvalidURL():  # Their text may quote a proxy's password.
            return "this URL, or the proxy's URL, is not valid"
        case http.client.HTTPException():
            return "the answer is not valid HTTP"
        case _:
            return str(error)
