"""Run a kubeconfig's credential plugin.

The runner in the `kubernetes` package is tied to one event loop, never stops a plugin that hangs,
and does not support relative commands or provideClusterInfo.
"""

import errno
import json
import math
import re
import subprocess
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from lease_identity.kube.errors import ApiError
from lease_identity.kube.login.console import is_console
from lease_identity.kube.login.credentials import bearer_authorization
from lease_identity.kube.login.grants import Grant
from lease_identity.kube.login.kubeconfig import Section
from lease_identity.kube.login.kuberc import load_plugin_policy
from lease_identity.kube.login.programs import (
    find_program,
    finish_program,
    has_folder,
    start_program,
)
from lease_identity.kube.login.tls import make_context
from lease_identity.runtime.text import hide_secrets, printable
from lease_identity.runtime.threads import call_with_subprocesses

API_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")
TIME_LIMIT = 60.0
# At a terminal, someone may be logging in with a browser.
TIME_LIMIT_AT_TERMINAL = 600.0

_FIELDS = ("token", "clientCertificateData", "clientKeyData", "expirationTimestamp")
_TOKEN_LIKE = re.compile(r"(?=[\w+/=.~-]*\d)[\w+/=.~-]{20,}|[\w+=]{32,}")


class ExecPlugin:
    def __init__(self, config: Section, cluster_info: Callable[[], dict[str, Any]]) -> None:
        command = config.text("command")
        if not command:
            raise config.error("exec has no command; add one")
        self._api_version = config.text("apiVersion")
        if self._api_version not in API_VERSIONS:
            raise config.error(f"exec needs apiVersion {' or '.join(API_VERSIONS)}")
        self._mode = config.text("interactiveMode") or "IfAvailable"
        if self._mode not in ("Never", "IfAvailable", "Always"):
            raise config.error("exec needs interactiveMode Never, IfAvailable or Always")
        self.name = f"the credential plugin {printable(Path(command).name)}"
        # A bare name is looked up in PATH.
        self._command = str(config.path("command")) if has_folder(command) else command
        self._policy = load_plugin_policy()
        if refusal := self._policy.refusal(self._command, find_program(self._command)):
            raise config.error(f"{self.name} {refusal}")
        self._args = config.texts("args")
        self._env = {item.text("name"): item.text("value") for item in config.sections("env")}
        if any(not name or "=" in name for name in self._env):
            raise config.error("each item in exec's env needs a name that has no '='")
        self._hint = " ".join(config.text("installHint").split())
        self._cluster_info = cluster_info if config.flag("provideClusterInfo") else None
        self._last_token = ""

    def fetch(self) -> Grant:
        status, output, stderr = call_with_subprocesses(self._run)
        if status:
            said = self._stderr_tail(stderr)
            raise ApiError(f"ended with status {status}" + (f": {said}" if said else ""))
        grant = self._parse(output)
        self._last_token = grant.token
        return grant

    def _run(self) -> tuple[int, bytes, bytes]:
        interactive = self._mode != "Never" and is_console(0)
        if self._mode == "Always" and not interactive:
            raise ApiError("has interactiveMode Always, but standard input is not a terminal")
        spec: dict[str, Any] = {"interactive": interactive}
        if self._cluster_info:
            spec["cluster"] = self._cluster_info()
        request = {"kind": "ExecCredential", "apiVersion": self._api_version, "spec": spec}
        at_terminal = interactive or is_console(2)
        try:
            process = start_program(
                self._allowed_program(),
                self._args,
                self._env | {"KUBERNETES_EXEC_INFO": json.dumps(request)},
                # Once it is detached we can kill its children too, but it loses the terminal.
                detached=not at_terminal,
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                # A person must see the prompts, but unfiltered output must not reach a log.
                stderr=None if is_console(2) else subprocess.PIPE,
            )
        except OSError as failure:
            hint = self._hint or "install it, or fix exec's command in the kubeconfig"
            raise ApiError(printable(f"cannot be run ({failure.strerror}); {hint}", 300)) from None
        limit = TIME_LIMIT_AT_TERMINAL if at_terminal else TIME_LIMIT
        try:
            return finish_program(process, limit, detached=not at_terminal)
        except TimeoutError:
            raise ApiError(f"did not answer within {limit:g}s and was stopped") from None

    def _allowed_program(self) -> str:
        """The file that is checked is the file that runs, whatever PATH exec's env sets."""
        program = find_program(self._command)
        if refusal := self._policy.refusal(self._command, program):
            raise ApiError(printable(refusal, 600))
        if program is None and self._policy.allowed and not has_folder(self._command):
            raise FileNotFoundError(errno.ENOENT, "it is not in PATH")
        return program or self._command

    def _parse(self, output: bytes) -> Grant:
        try:
            reply = json.loads(output)
            version, status = reply["apiVersion"], reply["status"]
            token, certificate, key, expiry = ((status.get(name) or "").strip() for name in _FIELDS)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ApiError(
                "did not print an ExecCredential in JSON; run it manually to see its output"
            ) from None
        if version != self._api_version:
            raise ApiError(f"did not answer with {self._api_version}; fix exec's apiVersion")
        if bool(certificate) != bool(key) or not (token or key):
            raise ApiError("did not return a token, or a certificate with its key")
        try:
            expires = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
        except ValueError:
            raise ApiError("returned an expirationTimestamp that is not an RFC 3339 time") from None
        pair = (certificate.encode(), key.encode()) if key else None
        try:
            # Check now, so that invalid credentials count as a failed run and are fetched again.
            bearer_authorization(token)
            make_context(None, pair, insecure=True)
        except ApiError as failure:
            raise ApiError(f"returned invalid credentials: {failure}") from None
        return Grant(token, pair, expires)

    def _stderr_tail(self, stderr: bytes) -> str:
        """The end of its stderr, without its arguments, env values and anything like a token."""
        text = stderr[-65536:].decode(errors="replace")
        values = (arg.split("=", 1)[-1] if arg.startswith("-") else arg for arg in self._args)
        secrets = {*values, *self._env.values(), self._last_token}
        text = hide_secrets(text, (each for each in secrets if not each.startswith("--")))
        lines = _TOKEN_LIKE.sub("***", text).strip().splitlines()
        return printable(" ".join(" ".join(lines[-3:]).split()), 300)
