"""`make bounds`: tests that use each dependency, with its oldest and with its newest release.

kopf and `kubernetes` need newer packages than we do, so only slim can reach some of the bounds.
`make windows` tests the bounds that only Windows has.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from tests.support.distributions import FULL, NEIGHBOURS, OLDEST_PYTHON, SLIM, lower_bounds

UV = Path(sys.executable).with_name("uv")
TOOLS = "cryptography hypothesis pip psutil pytest pytest-timeout pytest-xdist".split()  # noqa: SIM905
ONLY_ON_WINDOWS = {"psutil", "truststore"}

SLIM_TESTS = """
cli/test_switches.py
cli/test_plugin.py::test_the_plugin_is_status_with_its_exit_status
cli/test_plugin.py::test_words_as_kubectl_takes_them
cli/test_plugin.py::test_yaml_quotes_text_that_another_reader_takes_for_a_number
hold/test_hold.py::test_hold_only_renews_and_loads_no_kopf_and_no_view
hold/test_probe.py::test_the_lease_follows_a_grpc_server
hold/test_probe_checks.py
kube/test_connection.py
kube/test_kubeconfig.py
kube/test_proxy.py
library/test_group.py::test_only_those_who_entered_share_the_keys_and_each_exit_hands_them_over
library/test_group.py::test_wait_for_members
ownership/test_exec.py::test_it_exits_with_the_status_of_the_command_and_releases_its_lease
serve/test_health.py::test_readiness_follows_the_lease_and_liveness_does_not
serve/test_keys.py::test_a_key_is_claimed_wanted_and_handed_over
status/test_status.py::test_the_table_has_each_state_and_ends_with_a_summary
status/test_watch.py::test_a_tall_table_fits_the_terminal_with_problems_first
""".split()  # noqa: SIM905
FULL_TESTS = """
cli/test_switches.py
gate/test_require.py::test_a_member_that_did_not_check_is_marked_and_reported
inject/test_command.py
library/test_group.py::test_the_metrics_are_those_of_run
local/test_binaries.py::test_a_release_that_does_not_exist_is_named_and_leaves_no_folder
operator/test_install.py::test_the_example
operator/test_sharded.py::test_each_kind_of_handler_runs_on_the_owner_and_the_others_write_and_log_nothing
pods/test_readers.py::test_the_servers_name_it_and_count_its_crash
serve/test_members.py::test_a_watch_sends_the_members_a_marker_and_each_change
""".split()  # noqa: SIM905


class Setup(NamedTuple):
    folder: Path
    tests: list[str]
    at_bound: set[str]  # These must be at their lower bound. If there are none, all are the newest.
    beside: tuple[str, ...] = ()


SETUPS = {
    "slim-oldest": Setup(SLIM, SLIM_TESTS, {*lower_bounds(SLIM)} - ONLY_ON_WINDOWS, NEIGHBOURS),
    "full-oldest": Setup(FULL, FULL_TESTS, {*lower_bounds(FULL)} - {*lower_bounds(SLIM)}),
    "full-newest": Setup(FULL, sorted({*SLIM_TESTS, *FULL_TESTS}), set()),
}


def call(*command: object) -> str:
    return subprocess.check_output([*map(str, command)], cwd=FULL, text=True)


def install(setup: Setup, venv: Path) -> None:
    python = OLDEST_PYTHON if setup.at_bound else sys.executable
    call(UV, "venv", "--quiet", "--python", python, venv)
    here = "--quiet", "--python", venv
    resolution = "--resolution=lowest-direct" if setup.at_bound else "--refresh"
    pins = venv / "pins.txt"
    source = setup.folder / "pyproject.toml"
    call(UV, "pip", "compile", *here, resolution, "--all-extras", source, "--output-file", pins)
    call(UV, "pip", "install", *here, "--compile-bytecode", "-r", pins, *TOOLS, *setup.beside)
    # As a user would. pip changes nothing else, unless it reads the bounds differently.
    call(venv / "bin/pip", "install", "--quiet", f"{setup.folder}[grpc,local]")
    call(venv / "bin/pip", "check")

    found = dict(re.findall(r"(\S+)==(\S+)", call(UV, "pip", "freeze", *here)))
    bounds = lower_bounds(setup.folder)
    print(*(f"{name}=={found[name]}" for name in bounds if name not in ONLY_ON_WINDOWS), flush=True)
    if missed := [name for name in setup.at_bound if Version(found[name]) != bounds[name]]:
        sys.exit(f"not installed at the lower bound, which is then not tested: {missed}")


def passes(name: str) -> bool:
    print(f"== {name}", flush=True)
    setup = SETUPS[name]
    with tempfile.TemporaryDirectory() as folder:
        install(setup, venv := Path(folder))
        pytest = [venv / "bin/pytest", "-q", "-n4", "--dist=worksteal", "-p", "no:cacheprovider"]
        tests = [f"tests/{each}" for each in setup.tests]
        return subprocess.run([*pytest, *tests], cwd=FULL).returncode == 0


if __name__ == "__main__":
    if unknown := [name for name in sys.argv[1:] if name not in SETUPS]:
        sys.exit(f"{unknown[0]} is not one of {', '.join(SETUPS)}")
    if failed := [name for name in sys.argv[1:] or SETUPS if not passes(name)]:
        sys.exit(f"failed: {', '.join(failed)}")
