"""The manual's links, and the tests that it names, and the pages that other files cite."""

import functools
import re
import subprocess
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tests.support.programs import require_program

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "slim/README.md"])


def prose(page: Path) -> str:
    """The page without its code blocks, where a comment looks like a heading."""
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


@functools.cache
def anchors(page: Path) -> set[str]:
    """The anchors that GitHub gives to the headings. A repeated heading gets a number."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    names = Counter(re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings)
    return {f"{name}-{n}" if n else name for name, count in names.items() for n in range(count)}


def resolves(page: Path, link: str) -> bool:
    path, _, anchor = unquote(link).partition("#")
    target = page.parent / path if path else page
    if anchor and target.suffix == ".md":
        return target.is_file() and anchor in anchors(target)
    return target.exists()


def test_every_relative_link_resolves():
    links = [
        (page, link)
        for page in PAGES
        for link in re.findall(r"\]\(([^)\s]+)\)", prose(page))
        if not urlsplit(link).scheme
    ]
    assert links
    broken = [
        f"{page.relative_to(ROOT)}: {link}" for page, link in links if not resolves(page, link)
    ]
    assert not broken, "\n".join(broken)


def test_every_page_that_code_or_a_manifest_cites_exists():
    git = require_program("git", package="git")
    command = [git, "grep", "-IoE", r"docs/[A-Za-z0-9_/-]+\.md(#[A-Za-z0-9_-]+)?", "--", ":!*.md"]
    cited = set(subprocess.check_output(command, cwd=ROOT, text=True).splitlines())
    assert any(line.startswith("manifests/") and "#" in line for line in cited)
    broken = [line for line in cited if not resolves(ROOT / "README.md", line.partition(":")[2])]
    assert not broken, "\n".join(sorted(broken))


def test_each_page_is_in_its_index():
    for index, folder in {"docs/README.md": "docs", "CONTRIBUTING.md": "docs/contributing"}.items():
        page = ROOT / index
        linked = {page.parent / path for path in re.findall(r"\]\(([^)#]+)", prose(page))}
        pages = {*ROOT.glob(f"{folder}/*.md"), *ROOT.glob(f"{folder}/recipes/*.md")}
        assert pages - linked - {page} == set()


def test_every_test_in_the_failure_modes_exists():
    rows = re.findall(r"(?m)^\|.*\| (.*) \|$", prose(ROOT / "docs/contributing/failure-modes.md"))
    cells = [cell for cell in rows if cell != "Test"]
    assert cells
    missing = []
    for cell in cells:
        named = re.findall(r"`(?:([\w/]+\.py)::)?(test_\w+)", cell)
        assert named and named[0][0], f"this row names no file and test: {cell}"
        for path, name in named:
            if path:  # Otherwise the test is in the same file as the one before it.
                file = ROOT / ("" if path.startswith(("tests/", "e2e/")) else "tests/faults") / path
            if not file.is_file() or f"def {name}(" not in file.read_text(encoding="utf-8"):
                missing.append(f"{file.relative_to(ROOT)}::{name}")
    assert not missing, "\n".join(missing)
