"""The programs from an envtest archive of kubernetes-sigs/controller-tools.

Its index lists the archives, in no order:

    releases:
      v1.29.4:
        envtest-v1.29.4-darwin-arm64.tar.gz: {hash: <SHA-512 in hex>, selfLink: <URL>}
"""

import gzip
import hashlib
import platform
import re
import shutil
import sys
import tarfile
import zlib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urljoin

import yaml

from lease_identity.local import versions
from lease_identity.local.errors import OTHER_WAY, ControlPlaneError
from lease_identity.local.fetch import fetch, is_plain_url, shown
from lease_identity.local.install import PROGRAMS, install
from lease_identity.local.progress import DownloadDisplay

OFFICIAL_INDEX = (
    "https://raw.githubusercontent.com/kubernetes-sigs/controller-tools/HEAD/envtest-releases.yaml"
)

# A pre-release, such as v1.35.0-alpha.3, does not match.
_ARCHIVE_NAME = re.compile(r"envtest-v(\d+\.\d+\.\d+)-(\w+-\w+)\.tar\.gz")
_GO_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


@dataclass(frozen=True)
class _Archive:
    name: str
    release: versions.Release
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
            _Archive(name, versions.parse(parts[1]), parts[2], each["selfLink"], each["hash"])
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
    if matching := [each for each in builds if versions.matches(each.release, version)]:
        return matching[-1]
    if builds:
        offered = ", ".join(versions.show(each.release) for each in builds)
        problem = f"no Kubernetes {version or versions.as_range(None)} for {here}"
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
