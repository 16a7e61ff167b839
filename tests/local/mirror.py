"""A mirror of controller-tools' envtest index and archives, on loopback."""

import contextlib
import hashlib
import io
import ssl
import tarfile
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

from tests.support.servers import in_background

INDEX = "/envtest-releases.yaml"
FOLDER = "controller-tools/envtest"
PROGRAMS = ("etcd", "kube-apiserver", "kubectl")


def pack(files: dict[str, bytes | Path], links: dict[str, str] | None = None) -> bytes:
    """An archive with the folders of a real one. It is not compressed, to save time."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=0) as tar:
        for name in ("controller-tools", FOLDER):
            tar.addfile(_entry(name, type=tarfile.DIRTYPE))
        for name, target in (links or {}).items():
            tar.addfile(_entry(name, type=tarfile.SYMTYPE, linkname=target))
        for name, file in files.items():
            content = file.read_bytes() if isinstance(file, Path) else file
            tar.addfile(_entry(name, size=len(content), mode=0o4777), io.BytesIO(content))
    return packed.getvalue()


def _entry(name: str, **fields) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(entry, field, value)
    return entry


class Mirror(ThreadingHTTPServer):
    """`files` maps a path to its content, or to a function that writes the whole reply."""

    def __init__(self, scheme: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"{scheme}://{'localhost' if scheme == 'https' else '127.0.0.1'}"
        self.url += f":{self.server_port}"
        self.index = self.url + INDEX
        self.releases = {}
        self.files = {}
        self.asked = []

    def publish(self, release: str, platform: str, archive: bytes | None = None, **entry) -> str:
        """Returns the archive's path. By default, each program contains the archive's name."""
        name = f"envtest-v{release}-{platform}.tar.gz"
        archive = archive or pack({f"{FOLDER}/{each}": name.encode() for each in PROGRAMS})
        self.files[f"/{name}"] = archive
        self.releases.setdefault(f"v{release}", {})[name] = {
            "hash": hashlib.sha512(archive).hexdigest(),
            "selfLink": f"{self.url}/releases/{name}",
        } | entry
        self.files[INDEX] = yaml.safe_dump({"releases": self.releases}, sort_keys=False).encode()
        return f"/{name}"


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        self.server.asked.append(path)
        file = self.server.files.get(path)
        if path.startswith("/releases/"):  # GitHub redirects each download too.
            self.send_response(302)
            self.send_header("Location", path.removeprefix("/releases"))
            self.end_headers()
        elif file is None:
            self.send_error(404)
        elif callable(file):
            file(self)
        else:
            self.wfile.write(head(len(file)))
            self.wfile.write(file)

    def log_message(self, *_) -> None:
        pass


def head(size: int) -> bytes:
    return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size


@contextlib.contextmanager
def serving(tls: ssl.SSLContext | None = None) -> Iterator[Mirror]:
    with in_background(Mirror("https" if tls else "http"), tls) as mirror:
        yield mirror
