"""The command line and the environment of a `lease-identity` process."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

Environment = Mapping[str, object]

# Importing aiohttp parses the system's bundle of public CAs twice, and only a download needs them.
NO_PUBLIC_CAS = {"SSL_CERT_FILE": os.devnull}

_SCRUBBED = ("LEASE_IDENTITY_", "KUBECONFIG", "KUBERNETES_", "NO_COLOR", "FORCE_COLOR", "COLUMNS")


def command_line(
    arguments: Sequence[object], flags: Mapping[str, object], prefix: Sequence[object] = ()
) -> list[str]:
    """Turn keywords into flags.

    `True` gives `--flag`, `False` gives `--no-flag` and `None` gives nothing.
    A list repeats the flag, and so does a dict, with `KEY=VALUE`.
    They come before a `--` in the arguments.
    """
    end = arguments.index("--") if "--" in arguments else len(arguments)
    words = [*prefix, sys.executable, "-m", "lease_identity", *arguments[:end]]
    for keyword, value in flags.items():
        flag = keyword.replace("_", "-")
        if isinstance(value, bool):
            words.append(f"--{flag}" if value else f"--no-{flag}")
        elif isinstance(value, dict):
            words += [f"--{flag}={key}={item}" for key, item in value.items()]
        elif isinstance(value, list | tuple):
            words += [f"--{flag}={item}" for item in value]
        elif value is not None:
            words.append(f"--{flag}={value}")
    return [str(word) for word in (*words, *arguments[end:])]


def prefix_for(*program: object) -> list[object]:
    """A prefix that runs this program, outside the checkout, in place of our own package."""
    return ["sh", "-c", f'cd / && shift 3 && exec {shlex.join(map(str, program))} "$@"', "sh"]


def environment(home: Path, overrides: Environment | None = None) -> dict[str, str]:
    """Our environment, without the developer's settings and clusters. `None` unsets a variable."""
    variables = {
        **{name: value for name, value in os.environ.items() if not name.startswith(_SCRUBBED)},
        "HOME": home,  # hides ~/.kube/config
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache",
        **(overrides or {}),
    }
    return {name: str(value) for name, value in variables.items() if value is not None}


def run_cli(
    *arguments: object,
    env: Environment | None = None,
    prefix: Sequence[object] = (),
    timeout: float = 60,
    **flags: object,
) -> subprocess.CompletedProcess[str]:
    """Run a command until it exits. It gets no default flags, and needs no control plane."""
    with tempfile.TemporaryDirectory() as home:
        result = subprocess.run(
            command_line(arguments, flags, prefix),
            env=environment(Path(home), env),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
    print(f"$ {' '.join(result.args)}\n{result.stdout}{result.stderr}")  # pytest shows on failure
    return result
