"""What the two distributions declare."""

import sys
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

FULL = Path(__file__).parents[2]
SLIM = FULL / "slim"
NEIGHBOURS = ("kubernetes<32", "pydantic<2", "protobuf<5")  # Slim must work beside these.
# Old releases have no wheels for a later Python. uv finds or downloads this one.
OLDEST_PYTHON = sys.executable if sys.version_info[:2] == (3, 11) else "3.11"


def project(folder: Path) -> dict:
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def lower_bounds(folder: Path) -> dict[str, Version]:
    """Of its dependencies and its extras, on every platform. Each must have one."""
    declared = project(folder)
    lists = declared["dependencies"], *declared["optional-dependencies"].values()
    bounds = {}
    for needed in (Requirement(text) for texts in lists for text in texts):
        (bound,) = (each.version for each in needed.specifier if each.operator == ">=")
        bounds[needed.name] = Version(bound)
    return bounds
