import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import lease_identity
import lease_identity.local
import lease_identity.operator
from tests.support.owners import shards_of
from tests.support.waiting import wait_for_value

ROOT = Path(__file__).parents[2]
PAGES = ("library", "ownership", "gate", "requirements", "members", "operator")
# Only this package makes these, so their constructors are not public.
RESULTS = ("Claim", "Membership")
INTERNAL = {"Membership": {"adapt", "instance", "start", "thread"}, "Pod": {"seen_from"}}


def test_the_example_gives_each_shard_one_owner(api, launcher):
    command = [sys.executable, ROOT / "examples/share_work.py", api.namespace]
    first, second = (launcher.spawn(command, {"KUBECONFIG": api.plane.kubeconfig}) for _ in "ab")

    wait_for_value(lambda: sorted(shards_of(first) + shards_of(second)), [*range(12)])
    assert first.terminate() == 0
    assert len(api.lease_names() - {"workers.owners"}) == 1
    wait_for_value(lambda: shards_of(second), [*range(12)])


def test_the_manuals_sample_test_passes(tmp_path):
    section = (ROOT / "docs/library.md").read_text().partition("## Testing")[2]
    (tmp_path / "test_sample.py").write_text(re.search(r"```python\n(.*?)```", section, re.S)[1])
    command = [sys.executable, "-m", "pytest", "-q"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert "1 passed" in result.stdout, result.stdout


def test_the_quoted_example_is_the_one_that_the_tests_run():
    page = (ROOT / "docs/any-language.md").read_text(encoding="utf-8")
    assert (ROOT / "examples/share_work.mjs").read_text(encoding="utf-8") in page


def parameters(function) -> set[str]:
    found = inspect.signature(function).parameters.values()
    return {each.name for each in found if each.kind is each.KEYWORD_ONLY}


def public_words(name: str, thing) -> set[str]:
    """The name, its attributes, and the keywords of each call."""
    if inspect.isfunction(thing):
        return {name, *parameters(thing)}
    if issubclass(thing, str):
        return {name, *map(str, thing)}
    if issubclass(thing, Exception) or thing is lease_identity.local.ApiServer:
        return {name}
    attributes = {*dir(thing), *getattr(thing, "__dataclass_fields__", ())}
    attributes = {each for each in attributes if each[0] != "_"} - INTERNAL.get(name, set())
    methods = filter(inspect.isroutine, (getattr(thing, each, None) for each in attributes))
    calls = [*methods] if name in RESULTS else [thing, *methods]
    return {name, *attributes}.union(*map(parameters, calls))


@pytest.mark.parametrize("module", [lease_identity, lease_identity.operator, lease_identity.local])
def test_the_manual_has_every_public_name(module):
    text = "".join((ROOT / f"docs/{page}.md").read_text(encoding="utf-8") for page in PAGES)
    code = " ".join(re.findall(r"`([^`]+)`", re.sub(r"(?ms)^```.*?^```", "", text)))
    public = set().union(*(public_words(name, getattr(module, name)) for name in module.__all__))
    assert public - set(re.findall(r"\w+", code)) == set()
