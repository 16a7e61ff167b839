"""Find, read and merge kubeconfig files as kubectl does.

The `kubernetes` package uses the last current-context, not the first, and crashes on an empty file.
"""

import base64
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml
from yaml.reader import ReaderError

from lease_identity.runtime.settings import SettingError
from lease_identity.runtime.text import printable

if TYPE_CHECKING or yaml.__with_libyaml__:
    # kubectl's parser is a port of libyaml; the pure Python one refuses a tab after a value.
    from yaml import CSafeLoader as SafeLoader
else:
    from yaml import SafeLoader


class _Unquoted(str):
    """A scalar that YAML would read as a number, date or boolean: `007` may be a name."""


class _Loader(SafeLoader):
    pass


for _tag in ("bool", "int", "float", "timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: _Unquoted(node.value))


@dataclass(frozen=True)
class Section:
    """A mapping in a kubeconfig or kuberc. Its errors name the file and the key, never a value."""

    file: Path
    title: str = ""  # Empty for the whole file.
    values: dict[str, Any] = field(default_factory=dict, repr=False)

    def error(self, problem: str) -> SettingError:
        place = f"{self.file}: {self.title}" if self.title else self.file
        return SettingError("kubeconfig", printable(f"{place}: {problem}", 600))

    def text(self, key: str) -> str:
        return str(self._get(key, str, "text") or "")

    def texts(self, key: str) -> list[str]:
        items = self._get(key, list, "a list") or []
        if not all(isinstance(item, str | None) for item in items):
            raise self.error(f"each item of {key} must be text")
        return [str(item or "") for item in items]

    def flag(self, key: str) -> bool:
        word = self.text(key).lower()
        if word not in ("true", "yes", "y", "on", "false", "no", "n", "off", ""):
            raise self.error(f"{key} must be true or false")
        return word in ("true", "yes", "y", "on")

    def path(self, key: str) -> Path | None:
        """A relative path is relative to the kubeconfig file that contains it."""
        return Path(os.path.normpath(self.file.parent / name)) if (name := self.text(key)) else None

    def file_or_data(self, key: str) -> Path | bytes | None:
        """The file that `key` names, or the bytes that `key`-data embeds."""
        path, data = self.path(key), "".join(self.text(f"{key}-data").split())
        if path and data:
            raise self.error(f"it has both {key} and {key}-data; remove one")
        try:
            return path or base64.b64decode(data, validate=True) or None
        except ValueError:
            raise self.error(f"{key}-data is not base64; copy the whole value again") from None

    def section(self, key: str) -> "Section":
        return Section(self.file, self.title, self._get(key, dict, "a mapping") or {})

    def sections(self, key: str) -> list["Section"]:
        items = self._get(key, list, "a list") or []
        if not all(isinstance(item, dict | None) for item in items):
            raise self.error(f"each item of {key} must be a mapping")
        return [Section(self.file, self.title, item) for item in items if item]

    def as_json(self, key: str) -> Any:
        """A value of any type, with its numbers and booleans converted from text."""
        return _typed(self.values.get(key))

    def _get(self, key: str, kind: type, kind_name: str) -> Any:
        value = self.values.get(key)
        if value is not None and not isinstance(value, kind):
            raise self.error(f"{key} must be {kind_name}")
        return value


@dataclass
class Kubeconfig:
    """Several merged files. The first file that sets a name or the current context wins."""

    searched: list[Path]
    found: list[Path] = field(default_factory=list)
    current_context: str = ""
    contexts: dict[str, Section] = field(default_factory=dict)
    clusters: dict[str, Section] = field(default_factory=dict)
    users: dict[str, Section] = field(default_factory=dict)


def load_kubeconfig(explicit: str | os.PathLike[str] | None) -> Kubeconfig:
    merged = Kubeconfig(_candidates(explicit))
    for path in merged.searched:
        document = _read(path)
        if document is None:
            if explicit:
                raise Section(path).error("no such file; use the path of one kubeconfig file")
            continue
        merged.found.append(path)
        merged.current_context = merged.current_context or document.text("current-context")
        merged.contexts = dict(_named(document, "context")) | merged.contexts
        merged.clusters = dict(_named(document, "cluster")) | merged.clusters
        merged.users = dict(_named(document, "user")) | merged.users
    return merged


def _candidates(explicit: str | os.PathLike[str] | None) -> list[Path]:
    if explicit:
        names = [os.fspath(explicit)]
    elif listed := os.environ.get("KUBECONFIG"):
        names = _split_list(listed)
    else:
        return [kube_folder() / "config"]
    # Path.expanduser raises for a container's user that has no home.
    return list(dict.fromkeys(Path(os.path.expanduser(n)).absolute() for n in names))  # noqa: PTH111


def _split_list(listed: str) -> list[str]:
    if sys.platform == "win32":  # cmd.exe keeps the quotes of `set KUBECONFIG="a b"`.
        return [name.replace('"', "") for name in re.findall(r'(?:"[^"]*"|[^;])+', listed)]
    return [name for name in listed.split(os.pathsep) if name]


def _read(path: Path) -> Section | None:
    documents = read_documents(path, most=1)
    if documents is None:
        return None
    values = documents[0] if documents else None
    if not isinstance(values, dict | None) or (values or {}).get("kind") not in (None, "Config"):
        problem = "not a kubeconfig; expected `kind: Config` with clusters, users and contexts"
        raise Section(path).error(problem)
    return Section(path, "", values or {})


def read_documents(path: Path, most: int | None = None) -> list[Any] | None:
    """The documents of a YAML or JSON file, or None if it is missing. Raises SettingError."""
    error = Section(path).error
    try:
        return list(islice(_parse(path.read_bytes()), most))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as failure:
        raise error(f"cannot read it ({failure.strerror}); use a readable file") from None
    except ReaderError:
        raise error("not valid YAML: it has bytes that are not text; save it as UTF-8") from None
    except (yaml.YAMLError, ValueError, RecursionError) as failure:
        # The parser's message quotes the line, which may contain a token.
        marks = (getattr(failure, name, None) for name in ("context_mark", "problem_mark"))
        lines = " to ".join(dict.fromkeys(str(mark.line + 1) for mark in marks if mark))
        where = f" at line {lines}" if lines else ""
        raise error(f"not valid YAML{where}; check indentation, tabs and quotes") from None


def _parse(raw: bytes) -> Iterable[Any]:
    try:
        # Not all JSON is valid YAML 1.1: JSON can have tab indentation and surrogate pairs.
        return [json.loads(raw, parse_int=_Unquoted, parse_float=_Unquoted, object_hook=_words)]
    except ValueError:
        return yaml.load_all(raw, _Loader)


def _words(values: dict[str, Any]) -> dict[str, Any]:
    """Convert JSON booleans to the form that our YAML loader gives."""
    return {k: _Unquoted(v) if isinstance(v, bool) else v for k, v in values.items()}


def _typed(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _typed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item) for item in value]
    if isinstance(value, _Unquoted) and not re.match(r"\d{4}-|=", value):
        return yaml.safe_load(str(value))
    return value


def _named(document: Section, kind: str) -> Iterator[tuple[str, Section]]:
    seen = set()
    for entry in document.sections(f"{kind}s"):
        name = entry.text("name")
        if name in seen:
            raise document.error(f'two {kind}s are named "{name}"; rename or remove one')
        seen.add(name)
        yield name, Section(document.file, f'{kind} "{name}"', entry.values).section(kind)


def kube_folder() -> Path:
    home = _windows_home() if sys.platform == "win32" else None
    # Path.home raises for a container's user that has no home.
    return Path(home or os.path.expanduser("~"), ".kube").absolute()  # noqa: PTH111


def _windows_home() -> str | None:
    """Python knows only USERPROFILE, but Git Bash sets HOME, and a domain may set HOMEDRIVE."""
    home, profile = os.environ.get("HOME"), os.environ.get("USERPROFILE")
    drive, path = os.environ.get("HOMEDRIVE"), os.environ.get("HOMEPATH")
    on_drive = drive and path and drive + path
    for folder in filter(None, (home, on_drive, profile)):
        if os.access(Path(folder, ".kube", "config"), os.F_OK):
            return folder
    folders = [folder for folder in (home, profile, on_drive) if folder]
    existing = [folder for folder in folders if os.access(folder, os.F_OK)]
    return next(iter(existing or folders), None)
