import json
import os

from tests.support.command import run_cli


def test_a_file_that_cannot_be_replaced_gives_one_line_and_stays_as_it_was(tmp_path):
    labels = {"lease-identity/inject": "true", "lease-identity/group": "web"}
    pod = {"kind": "Pod", "metadata": {"labels": labels}, "spec": {"containers": [{"name": "a"}]}}
    file = tmp_path / ("a" * os.pathconf(tmp_path, "PC_NAME_MAX"))  # The draft's name is longer.
    file.write_text(json.dumps(pod))

    result = run_cli("inject", "--image=a:1", "--in-place", str(file))

    (line,) = result.stderr.splitlines()
    assert (result.returncode, line.startswith("error: cannot write ")) == (1, True)
    assert json.loads(file.read_text()) == pod
