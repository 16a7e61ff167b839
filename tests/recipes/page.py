"""Runs the code blocks of a page in docs/recipes/, as a reader would paste them.

A test finds a block by a piece of text that only this block has. `@runs` lists those pieces, and
fails the test if it has not used each block. test_blocks.py fails if a block is in no such list.
"""

import functools
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from tests.support.instance import Instance
from tests.support.ports import free_port

ROOT = Path(__file__).parents[2]
RECIPES = ROOT / "docs/recipes"

_FENCED = re.compile(
    r"(?ms)^ *(?P<fence>```+|~~~+)(?P<language>[^\n]*)\n(?P<text>.*?)^ *(?P=fence)"
)


class Block(NamedTuple):
    page: Path
    language: str
    text: str


_used: set[Block] = set()


def blocks(page: Path) -> list[Block]:
    found = _FENCED.finditer(page.read_text(encoding="utf-8"))
    return [Block(page, each["language"], each["text"]) for each in found]


def code(page: Path) -> list[Block]:
    """All blocks but sample output."""
    return [each for each in blocks(page) if each.language != "text"]


def find(page: Path, piece: str) -> Block:
    found = [each for each in code(page) if piece in each.text]
    assert len(found) == 1, f"{page.name} has {len(found)} code blocks with {piece!r}"
    return found[0]


def runs(recipe: str, *pieces: str):
    def decorate(test):
        @functools.wraps(test)
        def checked(*arguments, **fixtures):
            _used.clear()
            test(*arguments, **fixtures)
            unused = [each for each in pieces if find(RECIPES / f"{recipe}.md", each) not in _used]
            assert not unused, f"the test did not run these blocks of {recipe}.md: {unused}"

        return checked

    return decorate


class Recipe:
    """`folder` is the working folder. The recipe's `namespace` is replaced with `ours`."""

    def __init__(self, name: str, folder: Path, ours: str, namespace: str = "shop") -> None:
        self._path = RECIPES / f"{name}.md"
        self._folder = folder
        self._namespace, self._ours = namespace, ours
        self._env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def document(self, piece: str) -> str:
        """A block of YAML or Python, which the test must then give to the program that reads it."""
        block = find(self._path, piece)
        assert block.language in ("yaml", "python"), block
        return self._use(block)

    def sample(self) -> str:
        """The page's only sample output."""
        [block] = (each for each in blocks(self._path) if each.language == "text")
        return self._adapt(block.text)

    def save(self, name: str) -> None:
        """Write the block that starts with this file's name."""
        (file := self._folder / name).parent.mkdir(exist_ok=True)
        file.write_text(self.document(f"# {name}\n"))

    def run(self, piece: str, **env) -> str:
        """The stdout of a block that must succeed."""
        words, env = self._shell(self._script(piece)), os.environ | self._env | env
        return subprocess.check_output(words, env=env, text=True, timeout=150)

    def _script(self, piece: str) -> str:
        block = find(self._path, piece)
        assert block.language == "sh", block
        return self._use(block)

    def _shell(self, script: str) -> list:
        return ["bash", "-ec", f'cd "$0"\n{script}', self._folder]

    def _use(self, block: Block) -> str:
        _used.add(block)
        return self._adapt(block.text)

    def _adapt(self, text: str) -> str:
        return re.sub(rf"\b{self._namespace}\b", self._ours, text)


class Page(Recipe):
    """On the local control plane. The ports are changed too, so that tests can run side by side."""

    def __init__(self, name: str, api, launcher, folder: Path) -> None:
        super().__init__(name, folder, api.namespace)
        self._launcher = launcher
        self._ports: dict[int, int] = {}
        self._env = {
            "KUBECONFIG": api.plane.kubeconfig,
            "PATH": f"{Path(api.plane.kubectl).parent}{os.pathsep}{self._env['PATH']}",
            "no_proxy": "127.0.0.1",
        }

    def start(self, piece: str, *, after: str = "", port: int | None = None, **env) -> Instance:
        """Start a block that is one long-running command. It serves on the documented `port`.

        The block `after` runs first, in the same shell.
        """
        script = f"{after and self._script(after)}exec {self._script(piece)}"
        return self._launcher.spawn(self._shell(script), self._env | env, port and self._port(port))

    def paste(self, piece: str, **env) -> Instance:
        """Start a block that ends by itself."""
        return self._launcher.spawn(self._shell(self._script(piece)), self._env | env)

    def run(self, piece: str, **env) -> str:
        shell = self.paste(piece, **env)
        assert shell.wait_exit() == 0
        return shell.output

    def _port(self, documented: int) -> int:
        if documented not in self._ports:
            self._ports[documented] = free_port()
        return self._ports[documented]

    def _adapt(self, text: str) -> str:
        text = super()._adapt(text)
        return re.sub(r"(?<=:)\d{4,5}\b", lambda match: str(self._port(int(match[0]))), text)
