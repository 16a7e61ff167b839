"""A crash shows with its reason. The interval is the default, and the kubelet is real."""

import subprocess
import tempfile
from collections.abc import Iterator

import pytest

from e2e import node
from e2e.crashes import MEMBERS, NAMESPACE, Reader, collectors, crash_installation, servers, workers
from e2e.kubectl import Object, names
from e2e.waiting import wait_for
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def reader() -> Iterator[Reader]:
    with crash_installation() as reader:
        yield reader


def verdicts(reader: Reader, pod: Object) -> list[tuple[str, str | None, bool]]:
    return [(each["state"], each["reason"], each["ended"]) for each in reader.members_in(pod)]


def test_a_rolling_restart_writes_no_note(reader: Reader) -> None:
    columns = "--output=custom-columns=:.metadata.name,:.metadata.annotations.lease-identity/down"
    command = ["kubectl", "get", "leases", "-n", NAMESPACE, "--watch", "--no-headers", columns]
    before = names(workers.leases("checkout"))
    with tempfile.TemporaryFile("w+") as seen, subprocess.Popen(command, stdout=seen) as watch:
        try:
            for workload in (workers, servers, collectors):
                workload.kubectl("rollout", "restart", "deployment", workload.name)
                wait_for(workload.is_rolled_out, True)
            wait_for(reader.live, MEMBERS)
        finally:
            watch.terminate()
        seen.seek(0)
        rows = [line.split(maxsplit=1) for line in seen.read().splitlines()]
    after = names(workers.leases("checkout"))
    assert (len(after), after & before) == (MEMBERS, set())
    assert {name for name, _ in rows} >= before | after
    assert {note for _, note in rows} == {"<none>"}


def test_a_killed_container_gives_its_reason_and_its_next_run_is_live(reader: Reader) -> None:
    pod = workers.pods()[0]
    node.kill_container(pod["status"]["containerStatuses"][0])
    wait_for(lambda: verdicts(reader, pod), [("stale", "Error", True), ("live", None, False)])
    crashed, _ = reader.members_in(pod)
    assert crashed["message"] == "exit code 137"
    (row,) = (line for line in reader.table().splitlines() if line.startswith(crashed["name"]))
    assert row.split()[-3:] == [pod["metadata"]["name"], "1.2.3+abc", "Error"]
    reader.observer.wait_for_log(f"pod {NAMESPACE}/{pod['metadata']['name']}. is stale: Error")


def test_a_container_over_its_limit_shows_oomkilled_and_its_last_memory(reader: Reader) -> None:
    pod = workers.pods()[1]
    node.kill_container(pod["status"]["containerStatuses"][0], "SIGUSR1")
    wait_for(lambda: verdicts(reader, pod)[0], ("stale", "OOMKilled", True))
    stats = reader.members_in(pod)[0]["stats"]
    assert (stats["scope"], stats["linux"]["processCount"]) == ("container", 1)
    assert 10 * 2**20 < stats["linux"]["workingSetBytes"] <= stats["linux"]["usageBytes"]
    assert stats["linux"]["usageBytes"] <= 96 * 2**20
    assert 0 < stats["linux"]["cpuSeconds"] < 30


def test_a_sidecars_lease_follows_its_server_and_not_its_own_crash(reader: Reader) -> None:
    pod = servers.pods()[0]
    (member,) = reader.members_in(pod)
    assert member["address"] == f"{pod['status']['podIP']}:8000"

    # The server is unhealthy after its restart, so that no renewal cancels the note too soon.
    in_server = ("exec", pod["metadata"]["name"], "--container=server", "--")
    servers.kubectl(*in_server, "touch", "/tmp/unhealthy")
    wait_for(lambda: servers.metric("holder_state", state="paused")[0], 1)
    node.kill_container(pod["status"]["containerStatuses"][0])
    wait_for(lambda: verdicts(reader, pod), [("stale", "Error", False)])
    wait_until(lambda: "running" in servers.pods()[0]["status"]["containerStatuses"][0]["state"])
    servers.kubectl(*in_server, "rm", "/tmp/unhealthy")
    wait_for(lambda: verdicts(reader, pod), [("live", None, False)])

    node.kill_container(pod["status"]["initContainerStatuses"][0])
    wait_for(lambda: [each[1:] for each in verdicts(reader, pod)], [(None, False)] * 2)
