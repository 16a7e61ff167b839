"""Runs the code blocks of a page in docs/recipes/, as a reader would paste them."""

import os
import re
import sys
from pathlib import Path

from tests.monitoring.sources import ROOT, code_blocks
from tests.support.instance import Instance
from tests.support.ports import free_port


class Page:
    """Only the namespace `shop` and the ports are changed, so that tests can run side by side."""

    def __init__(self, name: str, api, launcher, folder: Path) -> None:
        self._path = ROOT / "docs/recipes" / f"{name}.md"
        self._namespace = api.namespace
        self._launcher = launcher
        self._folder = folder
        self.ports: dict[int, int] = {}
        programs = [Path(sys.executable).parent, Path(api.plane.kubectl).parent, os.environ["PATH"]]
        self._env = {
            "KUBECONFIG": api.plane.kubeconfig,
            "PATH": os.pathsep.join(map(str, programs)),
            "no_proxy": "127.0.0.1",
        }

    def block(self, language: str, containing: str) -> str:
        [text] = [each for each in code_blocks(self._path, language) if containing in each]
        text = re.sub(r"\bshop\b", self._namespace, text)
        return re.sub(r"(?<=:)\d{4,5}\b", lambda match: str(self.port(int(match[0]))), text)

    def port(self, documented: int) -> int:
        if documented not in self.ports:
            self.ports[documented] = free_port()
        return self.ports[documented]

    def save(self, name: str) -> Path:
        """Write the Python block that starts with this file's name."""
        file = self._folder / name
        file.write_text(self.block("python", f"# {name}\n"))
        return file

    def start(self, containing: str, *, after="", port: int | None = None, **env) -> Instance:
        """Start a block that is one long-running command. It serves on the documented `port`."""
        return self._spawn(f"{after}exec {self.block('sh', containing)}", port, env)

    def paste(self, containing: str) -> Instance:
        """Start a block that ends by itself."""
        return self._spawn(self.block("sh", containing), None, {})

    def run(self, containing: str) -> str:
        """The stdout of a block that must succeed."""
        shell = self.paste(containing)
        assert shell.wait_exit() == 0
        return shell.output

    def _spawn(self, script: str, port: int | None, env: dict) -> Instance:
        words = ["bash", "-ec", f'cd "$0"\n{script}', self._folder]
        return self._launcher.spawn(words, self._env | env, port and self.port(port))
