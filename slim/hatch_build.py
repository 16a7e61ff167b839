"""Adds the package to a build. A symbolic link would not survive a checkout on Windows."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = "lease_identity"


class AddThePackage(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        root = Path(self.root)
        is_sdist = (root / "PKG-INFO").exists()
        build_data["force_include"][str((root if is_sdist else root.parent) / PACKAGE)] = PACKAGE
