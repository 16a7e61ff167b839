"""Every code block of every recipe is in the `@runs` of some test."""

import ast
import shutil

import pytest

from tests.recipes.page import RECIPES, ROOT, Recipe, code, find, runs


@pytest.fixture(scope="module")
def declared() -> list[list[str]]:
    """The arguments of each `@runs`. The files are only parsed, because e2e/ needs a cluster."""
    files = [*ROOT.glob("tests/**/test_*.py"), *ROOT.glob("e2e/test_*.py")]
    sources = [text for file in files if "\n@runs(" in (text := file.read_text(encoding="utf-8"))]
    return [
        [ast.literal_eval(argument) for argument in decorator.args]
        for source in sources
        for test in ast.parse(source).body
        if isinstance(test, ast.FunctionDef) and test.name.startswith("test_")
        for decorator in test.decorator_list
        if ast.unparse(decorator).startswith("runs(")
    ]


def not_run(folder, declared) -> list[str]:
    run = {find(folder / f"{name}.md", piece) for name, *pieces in declared for piece in pieces}
    problems = []
    for page in sorted(folder.rglob("*.md")):
        if not (found := code(page)):
            problems.append(f"{page.name} has no code block")
        # `find` refuses a piece that two blocks have, so a copy of a block cannot hide here.
        problems += [f"{page.name}: {each.text.strip()}" for each in found if each not in run]
    return problems


def test_some_test_runs_each_block(declared):
    assert not_run(RECIPES, declared) == []


@pytest.mark.parametrize(
    ("name", "added", "problem"),
    [
        ("helm.md", "```sh\ndate\n```\n", "helm.md: date"),
        ("helm.md", "1. In a list:\n\n   ```console\n   $ date\n   ```\n", "helm.md: $ date"),
        ("helm.md", "~~~\ndate\n~~~\n", "helm.md: date"),
        ("new.md", "```python\npass\n```\n", "new.md: pass"),
        ("new.md", "```text\n1 live\n```\n", "new.md has no code block"),
    ],
)
def test_a_new_block_or_recipe_is_noticed(declared, tmp_path, name, added, problem):
    folder = shutil.copytree(RECIPES, tmp_path / "recipes")
    with (folder / name).open("a") as page:
        page.write(added)
    assert not_run(folder, declared) == [problem]


def test_a_test_fails_if_it_names_a_block_and_does_not_run_it(tmp_path):
    @runs("helm", "# values.yaml", "helm install")
    def only_saves():
        Recipe("helm", tmp_path, "shop").save("values.yaml")

    with pytest.raises(AssertionError, match=r"did not run .*\['helm install'\]"):
        only_saves()
