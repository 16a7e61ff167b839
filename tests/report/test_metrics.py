from prometheus_client.parser import text_string_to_metric_families

import lease_identity.library.assembly  # noqa: F401 - it declares every series
from lease_identity.kube.cluster import Clock
from lease_identity.report.metrics import Metrics, empty_families
from lease_identity.runtime.metrics import DECLARED, Histogram, MetricSources


def test_the_text_says_what_the_library_would_for_every_series():
    class Part:
        def samples(self):
            for series in DECLARED:
                value = (
                    Histogram(series)
                    if series.buckets
                    else {"a": 1, "b": True}
                    if series.by
                    else 1.8e9 + 0.001
                )
                yield series, {"lease_group": 'a "b" \\n \n 東'}, value
                yield series, {}, value

    parts = [Part()]
    metrics = Metrics(Clock(), MetricSources({}, parts))
    parsed = [*text_string_to_metric_families(b"".join(metrics.text()).decode())]
    assert len(parsed) == len(empty_families()) > 20
    assert parsed == metrics.collect()
