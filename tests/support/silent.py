"""An API that never answers."""

import contextlib
import json
import socket
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def silent_server() -> Iterator[tuple[socket.socket, str]]:
    """A socket that accepts connections, and its address."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        yield server, f"127.0.0.1:{server.getsockname()[1]}"


def kubeconfig_for(folder: Path, url: str) -> Path:
    config = {
        "current-context": "test",
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
        "clusters": [{"name": "test", "cluster": {"server": url}}],
    }
    (path := folder / "kubeconfig").write_text(json.dumps(config))
    return path
