"""`status` and the alerts name each missing pod and its reason. The interval is the default.

Alerts take minutes, so one fixture starts every fault, each in its own group.
"""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from e2e.kubectl import Object, items, kubectl, names
from e2e.teams import Team, account, pod_spec, server_of, sidecar_of
from e2e.waiting import polls, wait_for
from e2e.workload import is_ready
from tests.monitoring import prometheus
from tests.support.instance import Instance
from tests.support.launcher import Launcher
from tests.support.manifests import helm
from tests.support.waiting import wait_until

# The pods keep their real speed. A start that takes 10 s must not look like 5 minutes.
SPEEDUP = 10
CRASH = ["python", "-c", "raise SystemExit(3)"]
IGNORES_SIGTERM = """
from app.server import Health, ThreadingHTTPServer
ThreadingHTTPServer(("", 8000), Health).serve_forever()  # As PID 1, with no signal handler.
"""

image, pending, crashing, stuck, healthy, evicted = (
    Team.named("e2e-missing", name)
    for name in ("image", "pending", "crashing", "stuck", "healthy", "evicted")
)
over_quota = {kind: Team.named("e2e-quota", kind.lower()) for kind in ("Deployment", "StatefulSet")}
removed = Team.named("e2e-removed", "removed")


@dataclass(frozen=True)
class OnCall:
    """What an engineer can look at."""

    launcher: Launcher
    collector: Instance
    prometheus: prometheus.Prometheus

    def status(self, team: Team, *flags: str) -> str:
        where: Object = {"namespace": team.namespace, "group": team.name}
        return self.launcher.run("status", *flags, renew_interval=None, **where).stdout

    def overview(self) -> str:
        return self.launcher.run("status", "-A", renew_interval=None, namespace=None).stdout

    def verdict(self, team: Team) -> str | None:
        rows = map(str.split, self.overview().splitlines())
        return next((row[-1] for row in rows if row[:2] == [team.namespace, team.name]), None)

    def notes(self, team: Team) -> list[tuple[str, str, bool]]:
        members = json.loads(self.status(team, "--output=json"))["members"]
        return [
            (each["reason"], each["message"].strip(), each["ended"])
            for each in members
            if each["reason"]
        ]

    def await_missing(self, team: Team, pod: str, reason: str) -> str:
        """Return the message. No other pod of the group may be missing."""

        def lines() -> list[tuple[str, str]]:
            pattern = r"^missing (?:pod|pods of) (\S+): (\w+)[^:\n]*:? ?(.*)$"
            seen[:] = re.findall(pattern, self.status(team), re.MULTILINE)
            return [each[:2] for each in seen]

        seen: list[tuple[str, str, str]] = []
        wait_for(lines, [(pod, reason)])
        return seen[0][2]

    def await_alert(self, team: Team, name: str, summary: str) -> None:
        def summaries() -> list[str]:
            labels = {"alertname": f"LeaseIdentity{name}", "lease_group": team.name}
            return [
                alert["annotations"]["summary"]
                for alert in self.prometheus.firing_alerts()
                if labels.items() <= alert["labels"].items()
            ]

        wait_for(summaries, [f"{team.namespace}/{team.name} {summary}"], timeout=150)

    def ever_fired(self, team: Team) -> set[str]:
        query = f'ALERTS{{alertstate="firing", lease_group="{team.name}"}}[1h]'
        history = self.prometheus.get("query", {"query": query})["result"]
        return {each["metric"]["alertname"] for each in history}

    def assert_stays_quiet(self, team: Team) -> None:
        """The alerts about members fire within 5 minutes of their cause."""
        for _ in polls(5 * 60 / SPEEDUP):
            assert self.ever_fired(team) == set()
        assert self.prometheus.rule_errors() == {}


@pytest.fixture(scope="module")
def on_call(tmp_path_factory: pytest.TempPathFactory, holder_role: None) -> Iterator[OnCall]:
    folder = tmp_path_factory.mktemp("missing-pods")
    launcher = Launcher(Path(os.environ["KUBECONFIG"]), healthy.namespace, folder)
    try:
        install_working_groups(folder / "chart")
        defaults: Object = dict.fromkeys(("renew_interval", "lease_duration"))
        flags = ("-A", "--pods", "--events", "--expected=auto")
        collector = launcher.start("run", *flags, **defaults).wait_ready()
        for team, count in {image: 2, stuck: 1, healthy: 2, evicted: 1, removed: 2}.items():
            wait_for(team.readiness, [True] * count)
            await_live(collector, team, count)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(prometheus, "SPEEDUP", SPEEDUP)
            with prometheus.scraping([collector.address], folder) as server:
                # Some rules look back, so they must first see the groups while they work.
                recorded = 'group:lease_identity_expected:min{lease_group="removed"}'
                wait_for(lambda: server.values(recorded), [2.0])
                start_faults()
                yield OnCall(launcher, collector, server)
    finally:
        launcher.kill_all()
        namespaces = {team.namespace for team in (healthy, removed, *over_quota.values())}
        kubectl("delete", "namespace", *namespaces, "--ignore-not-found", "--wait=false")


def install_working_groups(chart: Path) -> None:
    filling = evicted.manifest()
    (scratch,) = (each for each in pod_spec(filling)["volumes"] if each["name"] == "tmp")
    scratch["emptyDir"] = {"sizeLimit": "1Mi"}
    # If every container exits with 0, the pod is Succeeded, and its status does not say Evicted.
    server_of(filling)["command"] = ["python", "-c", IGNORES_SIGTERM]
    server_of(filling)["workingDir"] = "/"
    # The kubelet may leave the sidecar time to stop. It would then delete the Lease.
    sidecar_of(filling)["args"].append("--no-release")
    healthy.create_namespace()
    others = (image.manifest(2, "StatefulSet"), stuck.manifest(), healthy.manifest(2))
    healthy.apply(*account(), filling, *others)

    # The server takes a moment to stop, so its sidecar always loses its rights first.
    slow = removed.manifest(2)
    server_of(slow)["lifecycle"] = {"preStop": {"sleep": {"seconds": 10}}}
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: team, version: 1.0.0}")
    (chart / "templates/all.yaml").write_text(yaml.safe_dump_all([*account(), slow]))
    removed.create_namespace()
    helm(4, "install", removed.name, chart, "-n", removed.namespace)


def start_faults() -> None:
    mistyped, too_big = image.manifest(2, "StatefulSet"), pending.manifest()
    server_of(mistyped)["image"] = "localhost/mistyped:1"
    server_of(too_big)["resources"]["requests"]["cpu"] = "1000"
    crashes = [crashing.manifest(), stuck.manifest()]
    for workload in crashes:
        server_of(workload)["command"] = CRASH
    healthy.apply(mistyped, too_big, *crashes)

    fill = ("python", "-c", "open('/tmp/big', 'wb').write(bytes(2**21))")
    evicted.kubectl("exec", f"deployment/{evicted.name}", "--container=server", "--", *fill)
    helm(4, "uninstall", removed.name, "-n", removed.namespace)

    team = over_quota["Deployment"]
    team.create_namespace()
    team.kubectl("create", "quota", "no-pods", "--hard=pods=0")
    wait_for(lambda: team.kubectl("get", "quota", "-o=jsonpath={..status.used.pods}"), "0")
    team.apply(*account(), *(each.manifest(1, kind) for kind, each in over_quota.items()))


def await_live(collector: Instance, team: Team, count: float | None) -> None:
    where = {"lease_namespace": team.namespace, "lease_group": team.name}
    wait_for(lambda: collector.metric("leases", state="live", **where), count)


def unready_pod(team: Team) -> str:
    def unready() -> list[Object]:
        return [pod for pod in team.pods() if not is_ready(pod)]

    (name,) = names(wait_until(unready))
    return name


# This test is first, because the faults of the others need the time.
@pytest.mark.timeout(600)  # It includes the setup of all the teams.
def test_a_restart_a_rollback_and_a_scale_up_fire_nothing(on_call: OnCall) -> None:
    for step in ("restart", "undo"):
        before = names(healthy.pods())
        healthy.kubectl("rollout", step, f"deployment/{healthy.name}")
        wait_for(healthy.is_rolled_out, True)
        await_live(on_call.collector, healthy, 2)
        assert names(healthy.pods()) & before == set()
    healthy.scale(4)
    await_live(on_call.collector, healthy, 4)

    on_call.assert_stays_quiet(healthy)
    assert on_call.status(healthy, "--expected=auto").endswith("\n4 live (expected 4)\n")
    assert on_call.notes(healthy) == []
    assert on_call.verdict(healthy) == "ok"


def test_a_bad_image(on_call: OnCall) -> None:
    assert "localhost/mistyped:1" in on_call.await_missing(image, "image-1", "ImagePullBackOff")
    summary = "has 1 live of 2 expected members. Missing: image-1 (ImagePullBackOff)."
    on_call.await_alert(image, "MembersMissing", summary)
    assert on_call.verdict(image) == "missing"


def test_a_pending_pod(on_call: OnCall) -> None:
    pod = unready_pod(pending)
    assert "Insufficient cpu" in on_call.await_missing(pending, pod, "Unschedulable")
    summary = f"has 0 live members. Missing: {pod} (Unschedulable)."
    on_call.await_alert(pending, "NoLiveMembers", summary)
    assert on_call.verdict(pending) == "down"


def test_a_crash_loop(on_call: OnCall) -> None:
    pod = unready_pod(crashing)
    assert "exit code 3" in on_call.await_missing(crashing, pod, "CrashLoopBackOff")
    summary = f"has 0 live members. Missing: {pod} (CrashLoopBackOff)."
    on_call.await_alert(crashing, "NoLiveMembers", summary)


def test_a_stuck_rollout(on_call: OnCall) -> None:
    pod = unready_pod(stuck)
    assert "exit code 3" in on_call.await_missing(stuck, pod, "CrashLoopBackOff")
    summary = (
        f"has enough live members, but {pod} (CrashLoopBackOff) "
        "has been missing for over 15 minutes."
    )
    on_call.await_alert(stuck, "RolloutStuck", summary)
    assert on_call.ever_fired(stuck) == {"LeaseIdentityRolloutStuck"}


@pytest.mark.parametrize("kind", over_quota)
def test_a_quota_names_the_workload(on_call: OnCall, kind: str) -> None:
    team = over_quota[kind]
    workload = f"{kind}/{team.name}"
    message = on_call.await_missing(team, workload, "FailedCreate")
    # Only a Deployment has the cause in its status.
    assert ("exceeded quota: no-pods" if kind == "Deployment" else "0 of 1 pods") in message
    summary = f"has 0 live members. Missing: {workload} (FailedCreate)."
    on_call.await_alert(team, "NoLiveMembers", summary)


def test_an_eviction_gives_the_kubelets_message(on_call: OnCall) -> None:
    message = 'Usage of EmptyDir volume "tmp" exceeds the limit "1Mi".'
    # The kubelet measures a volume only every 1 to 2 minutes.
    wait_for(lambda: on_call.notes(evicted), [("Evicted", message, True)], timeout=150)


def test_helm_uninstall_is_a_clean_end(on_call: OnCall) -> None:
    def events() -> list[str]:
        found = items("events", "-n", removed.namespace, "--field-selector=reason=MemberDown")
        return [each["type"] for each in found]

    wait_for(lambda: len(removed.pods()), 0)
    stopped = ("Stopped", "its pod was deleted; exit code 0", True)
    wait_for(lambda: on_call.notes(removed), [stopped] * 2)
    wait_for(events, ["Normal"] * 2)
    assert on_call.verdict(removed) == "stopped"
    on_call.assert_stays_quiet(removed)
