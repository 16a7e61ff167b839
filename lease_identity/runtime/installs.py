"""What to install, when a feature needs a package that is missing or too old.

lease-identity and lease-identity-slim have the same files, so the advice never leads to both.
"""

import re
from importlib import import_module

FULL, SLIM = "lease-identity", "lease-identity-slim"
# What only the full distribution depends on.
FULL_ONLY = {"kopf": "kopf", "kubernetes": "kubernetes", "ruamel": "ruamel.yaml"}
# Beside the slim one, a program may have its own, older copy. These would import, and then ignore
# some of our settings without an error.
OLDEST = {"kopf": "1.45", "kubernetes": "37", "grpc": "1.63"}


class MissingPackage(ModuleNotFoundError):
    """Its message is one line, and says what to install."""


def need(feature: str, module: str, extra: str | None = None) -> None:
    """Import one of `OLDEST`. `extra` is the one to install, besides the full distribution."""
    try:
        import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        raise missing(feature, module, extra) from None
    if found := too_old(module):
        what = f"{module} {OLDEST[module]} or later, not {found}"
        raise MissingPackage(f"{feature} needs {what}; {_to_get_full(extra)}", name=module)


def too_old(module: str) -> str | None:
    """Its version, if that is too old."""
    found = getattr(import_module(module), "__version__", None) or ""
    return found if [] < _numbers(found) < _numbers(OLDEST[module]) else None


def missing(feature: str, module: str, extra: str | None = None) -> MissingPackage:
    why = f", which {SLIM} leaves out" if _is_slim() else ""
    message = f"{feature} needs {FULL_ONLY[module]}{why}; {_to_get_full(extra)}"
    return MissingPackage(message, name=module)


def to_get_extra(extra: str) -> str:
    advice = _pip(f"'./slim[{extra}]'" if _is_slim() else f"'.[{extra}]'")
    return f"{advice}, or use the full image" if _is_slim() and extra == "grpc" else advice


def overlap_warning() -> str | None:
    full, slim = _version(FULL), _version(SLIM)
    if not (full and slim):
        return None
    return (
        f"{FULL} {full} and {SLIM} {slim} are both installed. They share their files, so the last "
        "one installed runs, and uninstalling either breaks the other; uninstall both, and "
        "install one"
    )


def _to_get_full(extra: str | None) -> str:
    advice = _pip(f"'.[{extra}]'" if extra else ".")
    if _is_slim():
        return f"uninstall {SLIM} and {advice}" + ("" if extra else ", or use the full image")
    return advice


def _pip(what: str) -> str:
    return f"run pip install {what} in a clone of the repository"


def _numbers(version: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", version)]


def _is_slim() -> bool:
    return bool(_version(SLIM)) and not _version(FULL)


def _version(distribution: str) -> str | None:
    from importlib import metadata  # Slow to import.

    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None
