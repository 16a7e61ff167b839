"""The manual's links, and the tests that it names."""

import re
from collections import Counter
from pathlib import Path
from urllib.parse import unquote, urlsplit

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]


def prose(page: Path) -> str:
    """The page without its code blocks, where a comment looks like a heading."""
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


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


def test_every_test_in_the_failure_modes_exists():
    rows = re.findall(r"(?m)^\|.*\| (.*) \|$", prose(ROOT / "docs/failure-modes.md"))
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


def test_the_quoted_examples_are_the_ones_that_the_tests_run():
    page = (ROOT / "docs/any-language.md").read_text(encoding="utf-8")
    for name in ("share_work.mjs", "share_work.sh"):
        assert (ROOT / "examples" / name).read_text(encoding="utf-8") in page
