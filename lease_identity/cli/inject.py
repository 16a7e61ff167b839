"""`lease-identity inject`."""

import contextlib
import io
import json
import shutil
import sys
from pathlib import Path
from typing import Any

import click

from lease_identity.cli import options
from lease_identity.inject.settings import InjectSettings
from lease_identity.runtime.settings import SettingError
from lease_identity.runtime.text import printable
from lease_identity.status.terminal import warn, write

_STDIN = "-"


@options.command(
    InjectSettings,
    short_help="Add the sidecar to manifests.",
    epilog=options.examples(
        "inject --image registry.example.com/lease-identity:1 app.yaml",
        "inject --image registry.example.com/lease-identity:1 --in-place deploy/*.yaml",
    ),
)
@click.argument("files", metavar="[FILE]...", nargs=-1, type=click.Path(allow_dash=True))
def inject(files: tuple[str, ...], **flags: Any) -> int:
    """Add the sidecar to each pod that has the label lease-identity/inject: "true".

    It reads YAML or JSON from the files, or from stdin, and needs no cluster. It replaces a sidecar
    that it added before. If a pod cannot have one, it says why, writes nothing, and exits with 1.
    """
    from lease_identity.inject.manifests import inject_text, joined
    from lease_identity.inject.objects import Injector
    from lease_identity.inject.rules import INJECT_LABEL, Refusal

    settings = InjectSettings.where_set(**flags)
    if not files and sys.stdin.isatty():
        raise click.UsageError("name a file, or pipe the manifests in")
    files = files or (_STDIN,)
    if settings.in_place and _STDIN in files:
        raise SettingError("in_place", "stdin cannot be changed; name the files")

    injector, results, changed = Injector(settings), [], {}
    for file in files:
        name = "stdin" if file == _STDIN else file
        try:
            data = sys.stdin.buffer.read() if file == _STDIN else Path(file).read_bytes()
            # YAML allows the same encodings as JSON.
            text = data.decode(encoding := json.detect_encoding(data))
            results.append(result := inject_text(text, injector))
        except OSError as error:
            raise click.ClickException(f"cannot read {name}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise click.ClickException(f"{name} is not UTF-8 or UTF-16") from None
        except RecursionError:
            raise click.ClickException(f"{name} is nested too deeply") from None
        except Refusal as refusal:
            raise click.ClickException(f"{name}: {refusal}") from None
        if result != text:
            changed[file] = result.encode(encoding)

    if not injector.pods:
        injector.warnings.append(f'no pod has the label {INJECT_LABEL}: "true"')
    for warning in injector.warnings:
        warn(f"warning: {printable(warning, 400)}")
    if settings.in_place:
        for file, data in changed.items():
            _replace(Path(file), data)
    elif output := joined(results):
        if isinstance(sys.stdout, io.TextIOWrapper):  # kubectl reads it, whatever the locale is.
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        write(output.removesuffix("\n"))
    return 0


def _replace(file: Path, data: bytes) -> None:
    """A full disk must not leave half a manifest."""
    file = file.resolve()
    draft = file.with_name(f".{file.name}.injected")
    try:
        draft.touch(0o600)
        draft.write_bytes(data)
        shutil.copymode(file, draft)
        draft.replace(file)
    except OSError as error:
        with contextlib.suppress(OSError):  # On a read-only disk, this fails even with no draft.
            draft.unlink()
        raise click.ClickException(f"cannot write {file}: {error.strerror}") from None
