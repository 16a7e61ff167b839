"""Starts `lease-identity` commands against one namespace, with timings short enough for a test."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from tests.support.command import Environment, command_line, environment, run_cli
from tests.support.instance import Instance
from tests.support.ports import free_port

INTERVAL = 0.5
DURATION = 4


class Launcher:
    """Keywords become flags, as in `command_line`.

    A keyword, even `None`, overrides a default. So does the flag's variable in `env`.
    """

    def __init__(
        self, kubeconfig: Path, namespace: str, folder: Path, env: Environment | None = None
    ) -> None:
        """Every process gets the variables in `env`."""
        self._env = dict(env or {})
        self._kubeconfig = kubeconfig
        self._namespace = namespace
        self._folder = folder
        self.instances: list[Instance] = []

    def start(
        self,
        command: str = "run",
        *arguments: object,
        env: Environment | None = None,
        prefix: Sequence[object] = (),
        **flags: object,
    ) -> Instance:
        """Spawn the command and return at once."""
        env = env or {}
        flags = self._with_defaults(command, flags, env)
        listen = str(flags.get("listen") or env.get("LEASE_IDENTITY_LISTEN"))
        port = listen.rpartition(":")[2]
        words = command_line([command, *arguments], flags, prefix)
        return self.spawn(words, env, port=int(port) if port.isdecimal() else None)

    def spawn(self, words: Sequence[object], env: Environment, port: int | None = None) -> Instance:
        """Start any program. `port` is where it serves /metrics."""
        home = self._folder / f"instance-{len(self.instances) + 1}"
        home.mkdir()
        variables = environment(home, {**self._env, **env})
        instance = Instance([*map(str, words)], variables, home, port)
        self.instances.append(instance)
        return instance

    def run(
        self,
        command: str,
        *arguments: object,
        env: Environment | None = None,
        prefix: Sequence[object] = (),
        timeout: float = 60,
        **flags: object,
    ) -> subprocess.CompletedProcess[str]:
        """Run the command until it exits."""
        env = {**self._env, **(env or {})}
        flags = self._with_defaults(command, flags, env)
        return run_cli(command, *arguments, env=env, prefix=prefix, timeout=timeout, **flags)

    def kill_all(self) -> None:
        for instance in self.instances:
            instance.kill()

    def _with_defaults(self, command: str, flags: dict, env: Environment) -> dict:
        defaults = {}
        if command in ("run", "hold", "observe", "exec", "status", "wait", "require", "prune"):
            defaults["kubeconfig"] = self._kubeconfig
            defaults["renew_interval"] = f"{INTERVAL * 1000:.0f}ms"
            if not flags.get("apiservers"):
                defaults["namespace"] = self._namespace
        if command in ("run", "hold", "observe", "exec"):
            defaults["listen"] = f"127.0.0.1:{free_port()}"
        if command in ("run", "hold", "exec"):
            defaults["lease_duration"] = f"{DURATION}s"
        return {
            keyword: value
            for keyword, value in defaults.items()
            if not env.get(f"LEASE_IDENTITY_{keyword.upper()}")
        } | flags
