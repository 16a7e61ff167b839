import re
import subprocess
import sys
from pathlib import Path

from tests.support.owners import shards_of
from tests.support.waiting import wait_for_value

ROOT = Path(__file__).parents[2]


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
