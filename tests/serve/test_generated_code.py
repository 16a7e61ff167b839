import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_generated_code_is_current(tmp_path):
    make = ["make", "--old-file=.venv/.synced", "proto", f"PROTO_OUT={tmp_path}"]
    subprocess.run(make, cwd=ROOT, check=True)
    generated = [path.relative_to(tmp_path) for path in tmp_path.rglob("*_pb2*")]
    assert len(generated) == 3
    for path in generated:
        assert (ROOT / path).read_text() == (tmp_path / path).read_text(), "run `make proto`"
