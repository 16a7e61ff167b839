"""Which credential plugins the user's kuberc allows, by the rules of kubectl 1.35 and later.

Where kubectl would warn that it cannot use the file and then run the plugin, this refuses.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lease_identity.kube.login.kubeconfig import Section, kube_folder, read_documents
from lease_identity.kube.login.programs import find_program

_POLICY, _ALLOWLIST = "credentialPluginPolicy", "credentialPluginAllowlist"
_VERSION = "kubectl.config.k8s.io/v1beta1"
_VERSION_WITHOUT_POLICY = "kubectl.config.k8s.io/v1alpha1"
# No other key of a kuberc has any of these words.
_POLICY_LIKE = re.compile("credential|plugin|policy|allow|deny", re.IGNORECASE)
_DEEPEST = 5  # As deep as a kuberc goes. With a YAML alias, a list can contain itself.


@dataclass(frozen=True)
class PluginPolicy:
    file: Path | None = None
    allowed: tuple[str, ...] | None = None  # None allows every plugin.

    def refusal(self, command: str, program: str | None) -> str | None:
        """Why `command` may not run, if it may not. `program` is the file that it stands for."""
        if self.allowed is None:
            return None
        if not self.allowed:
            return f"is not allowed, because {self.file} has {_POLICY}: DenyAll"
        if program is None:
            # A listed command that is not installed is reported when it is run.
            listed = command in self.allowed
        else:
            namesakes = (each for each in self.allowed if Path(each).name == Path(program).name)
            listed = command in self.allowed or program in map(find_program, namesakes)
        advice = f"to allow it, add {program or command} to {_ALLOWLIST} in {self.file}"
        return None if listed else f"is not allowed; {advice}"


def load_plugin_policy() -> PluginPolicy:
    """Raises SettingError if the kuberc is invalid, or has a policy that would be ignored."""
    named = os.environ.get("KUBERC")
    if named == "off" or os.environ.get("KUBECTL_KUBERC", "").lower() == "false":
        return PluginPolicy()
    file = Path(named).absolute() if named else kube_folder() / "kuberc"
    error = Section(file).error
    documents = read_documents(file)
    if documents is None and named:
        raise error("no such file; fix KUBERC, or set it to off")
    documents = [each for each in documents or [] if each is not None]

    chosen: dict[str, Any] = next(filter(_is_preference, documents), {})
    if chosen.get("apiVersion") == _VERSION and (chosen.get(_POLICY) or _ALLOWLIST in chosen):
        return PluginPolicy(file, _allowed(Section(file, "", chosen)))
    for document in documents:
        if key := _key_that_may_deny(document):
            raise error(f"its key {key} would be ignored; {_how_to_apply(key, document)}")
    if documents and not chosen and (named or not all(isinstance(d, dict) for d in documents)):
        raise error(f"not a kuberc; expected `apiVersion: {_VERSION}` and `kind: Preference`")
    return PluginPolicy()


def _is_preference(document: Any) -> bool:
    return (
        isinstance(document, dict)
        and document.get("kind") == "Preference"
        and document.get("apiVersion") in (_VERSION, _VERSION_WITHOUT_POLICY)
    )


def _key_that_may_deny(value: Any, depth: int = 0) -> str | None:
    """A policy that is misspelt, wrongly indented, or in a document that kubectl skips."""
    if isinstance(value, dict):
        for key, item in value.items():
            if _POLICY_LIKE.search(str(key)) and item not in (None, "", "AllowAll"):
                return str(key)
        value = list(value.values())
    items = value if isinstance(value, list) and depth < _DEEPEST else []
    return next(filter(None, (_key_that_may_deny(item, depth + 1) for item in items)), None)


def _how_to_apply(key: str, document: Any) -> str:
    if key not in (_POLICY, _ALLOWLIST):
        return f"the keys are {_POLICY} and {_ALLOWLIST}"
    if not isinstance(document, dict) or key not in document:
        return "move it to the top level, with no indentation"
    for name, value in (("apiVersion", _VERSION), ("kind", "Preference")):
        if document.get(name) != value:
            return f"it needs exactly `{name}: {value}`"
    return "move it to the first document of the file"


def _allowed(preference: Section) -> tuple[str, ...] | None:
    policy, entries = preference.text(_POLICY), preference.values.get(_ALLOWLIST)
    if policy not in ("", "AllowAll", "DenyAll", "Allowlist"):
        raise preference.error(f"{_POLICY} must be AllowAll, DenyAll or Allowlist")
    if policy != "Allowlist":
        if entries is not None:
            raise preference.error(f"{_ALLOWLIST} needs `{_POLICY}: Allowlist`")
        return () if policy == "DenyAll" else None
    if not entries:
        raise preference.error(f"{_ALLOWLIST} is missing or empty; list commands, or use DenyAll")
    sections = preference.sections(_ALLOWLIST)
    if len(sections) != len(entries):
        raise preference.error(f"an item of {_ALLOWLIST} is empty; give it a command")
    return tuple(map(_command, sections))


def _command(entry: Section) -> str:
    command, name = entry.text("command"), entry.text("name")  # kubectl 1.35 has only `name`.
    if command and name and command != name:
        raise entry.error(f"an item of {_ALLOWLIST} has both command and name; remove name")
    if not (command := command or name):
        raise entry.error(f"an item of {_ALLOWLIST} has no command; add one")
    if (clean := os.path.normpath(command)) != command:
        raise entry.error(f"{_ALLOWLIST} has {command}; write it as {clean}")
    return command
