import contextlib
import json
import re
import subprocess
import sys
from pathlib import Path

from tests.support.command import environment
from tests.support.waiting import wait_until

ROOT = Path(__file__).parents[2]


def test_the_example_gives_each_shard_one_owner(api, tmp_path):
    command = [sys.executable, ROOT / "examples/share_work.py", api.namespace]
    env = environment(tmp_path, {"KUBECONFIG": api.plane.kubeconfig})
    outputs = [tmp_path / name for name in "ab"]

    def shards(output, live):
        last = re.search(rf"{live} live; my shards: (.*)\n\Z", output.read_text())
        return json.loads(last[1]) if last else [-1]

    with contextlib.ExitStack() as stack:
        workers = []
        for output in outputs:
            worker = subprocess.Popen(
                command, env=env, stdout=stack.enter_context(output.open("w"))
            )
            stack.callback(worker.wait)
            stack.callback(worker.kill)
            workers.append(worker)
        wait_until(lambda: sorted(shards(outputs[0], 2) + shards(outputs[1], 2)) == [*range(12)])
        workers[0].terminate()
        assert workers[0].wait(10) == 0
        assert len(api.lease_names()) == 1
        wait_until(lambda: shards(outputs[1], 1) == [*range(12)])


def test_the_manuals_sample_test_passes(tmp_path):
    section = (ROOT / "docs/library.md").read_text().partition("## Testing")[2]
    (tmp_path / "test_sample.py").write_text(re.search(r"```python\n(.*?)```", section, re.S)[1])
    command = [sys.executable, "-m", "pytest", "-q"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert "1 passed" in result.stdout, result.stdout
