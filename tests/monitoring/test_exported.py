"""Checks that the series named in the rules, their tests, the dashboard and the docs exist."""

import re
from urllib.parse import urlsplit

import pytest
from prometheus_client import CollectorRegistry, generate_latest

from lease_identity import Group, Identity
from tests.monitoring import exports, sources
from tests.monitoring.promtool import promtool
from tests.support.api import AdminApi, new_namespace_name
from tests.support.instance import METRIC_PREFIX
from tests.support.launcher import Launcher
from tests.support.leases import DEFAULT_GROUP, OURS
from tests.support.pods import GROUP_LABEL, Pod
from tests.support.records import write_record
from tests.support.waiting import wait_until

# Not inside a recorded name, a path or a Python name.
_METRIC = re.compile(rf"(?<![\w:./-]){METRIC_PREFIX}[a-z0-9_]*[a-z0-9](?![\w*])")
_RECORDED = re.compile(rf"\b\w+:{METRIC_PREFIX}\w+:\w+")
# The docs may leave the prefix out, if a name still looks like a metric's.
_SHORT = re.compile(r"`([a-z_]+_total|[a-z_]+(?=\{(?:state|result)\b))[`{]")
_OTHERS = (METRIC_PREFIX, "apiserver_", "container_", "etcd_", "kube_", "process_")
_SELECTOR = re.compile(rf'(?<!:)({METRIC_PREFIX}\w+)\{{(state|result|reason)(?:=~?|!=)\\?"([\w|]+)')


@pytest.fixture(scope="module")
def scrapes(control_plane, tmp_path_factory):
    """One scrape of each command: its text, and its samples."""
    api = AdminApi(control_plane, new_namespace_name())
    launcher = Launcher(control_plane.kubeconfig, api.namespace, tmp_path_factory.mktemp("scrapes"))
    probe = f"tcp://{urlsplit(control_plane.url).netloc}"
    # The default timings, so that each view stays current between being ready and being scraped.
    slow = {"renew_interval": None}
    api.create_namespace()
    api.create_lease(group="discovered", age=600, annotations=OURS)
    pod = Pod(api, "web-0", labels={GROUP_LABEL: DEFAULT_GROUP})
    pod.crash()
    # The members name no pod, so a Ready pod would not be missing.
    pod.report(conditions=[{"type": "Ready", "status": "False"}])
    write_record(api, {"version": "2"}, group="shop")
    try:
        removed = launcher.start(
            "hold", group="removed", stable_id="a", lease_duration=None, **slow
        )
        removed.wait_ready().terminate()
        instances = {
            "run": launcher.start(
                "run", watch_group="shop", expected=1, lease_duration=None, **slow
            ),
            "hold": launcher.start("hold", probe=probe, lease_duration=None, **slow),
            "observe": launcher.start("observe", expected=1, pods=True, **slow),
            "all": launcher.start(
                "run", group="all", all_groups=True, events=True, lease_duration=None, **slow
            ),
        }
        # An instance is ready before it knows the pods, the workloads and the requirements.
        late = {"observe": "missing_pod_info", "all": "stopped", "run": "unmet_members"}
        for command, name in late.items():
            wait_until(
                instances[command].wait_ready().metrics,
                satisfies=lambda samples, name=name: METRIC_PREFIX + name in families(samples),
            )
        return {"member": scrape_of_a_member_that_takes_keys(api)} | {
            command: (instance.wait_ready().get("/metrics")[1], instance.metrics())
            for command, instance in instances.items()
        }
    finally:
        launcher.kill_all()


def scrape_of_a_member_that_takes_keys(api):
    registry = CollectorRegistry()
    me = Identity(namespace=api.namespace, group="keys", kubeconfig=api.plane.kubeconfig)
    with me, Group(identity=me, expected=1) as group:
        registry.register(group.metrics())
        samples = wait_until(
            lambda: [sample for family in registry.collect() for sample in family.samples],
            satisfies=lambda samples: f"{METRIC_PREFIX}unowned_keys_seconds" in families(samples),
        )
        return generate_latest(registry).decode(), samples


@pytest.fixture
def samples(scrapes):
    return [sample for _, samples in scrapes.values() for sample in samples]


def test_promtool_finds_no_fault_in_any_scrape(scrapes):
    for text, _ in scrapes.values():
        promtool("check", "metrics", stdin=text)


def test_every_metric_that_is_named_is_exported(samples):
    known = {sample.name for sample in samples} | families(samples) | sources.recorded()
    known_labels = {(s.name, key, value) for s in samples for key, value in s.labels.items()}
    pages = [sources.ROOT / "README.md", *sources.ROOT.glob("docs/**/*.md")]
    assert {sources.RUNBOOKS, sources.METRICS_DOC} < set(pages)

    unknown = {}
    for path in [sources.RULES, sources.DASHBOARD, *pages]:
        text = path.read_text()
        labels = {
            (name, key, value)
            for name, key, values in _SELECTOR.findall(text)
            for value in values.split("|")
        }
        if wrong := (names_in(text) - known) | (labels - known_labels):
            unknown[path.name] = wrong
    assert unknown == {}


def test_every_series_is_documented(samples):
    for_users = names_in(sources.METRICS_DOC.read_text())
    for_contributors = names_in(sources.CONTRIBUTORS_DOC.read_text())
    assert for_users - sources.recorded() == families(samples)
    assert sources.recorded() - for_users == for_contributors


@pytest.mark.parametrize(
    ("command", "modelled"),
    [
        ("run", exports.run_watching(1, readable=True)),
        ("hold", exports.hold()),
        ("member", exports.key_taker(1, group=exports.OWN.replace(f"/{DEFAULT_GROUP}", "/keys"))),
        ("observe", exports.observe(1, missing={"web-0": "OOMKilled"})),
    ],
)
def test_the_unit_tests_model_the_real_series(scrapes, command, modelled):
    namespace = exports.OWN.removesuffix(f"/{DEFAULT_GROUP}")
    real = set()
    for sample in scrapes[command][1]:
        labels = dict(sample.labels)
        if labels.pop("lease_namespace", None):
            group = f"{namespace}/{labels.pop('lease_group')}"
            real.add(exports.series(sample.name.removeprefix(METRIC_PREFIX), group, **labels))

    assert set(modelled) - real == {"up{}"}
    # A real instance must not export other series that the rules read, such as for another group.
    read = names_in(sources.RULES.read_text())
    left_out = {name for name in real - set(modelled) if "result=" not in name}
    assert {name for name in left_out if name.partition("{")[0] in read} == set()


def test_the_unit_tests_model_the_series_of_all_groups(scrapes):
    modelled = exports.all_groups() | exports.discovered(
        0, expected=None, joined=None, lost=0, stopped=True
    )
    real = {sample.name for sample in scrapes["all"][1]}
    assert {name.partition("{")[0] for name in modelled} - real == {"up"}


def names_in(text: str) -> set[str]:
    short = {name for name in _SHORT.findall(text) if not name.startswith(_OTHERS)}
    return {*_METRIC.findall(text), *_RECORDED.findall(text), *(METRIC_PREFIX + n for n in short)}


def families(samples) -> set[str]:
    return {re.sub(r"_(bucket|count|sum)$", "", sample.name) for sample in samples}
