"""The chart's values that stand for kustomize's components."""

ON = {"enabled": True}
COMPONENTS = {
    "apiservers": {"apiservers": ON},
    "events": {"events": ON},
    "flow-schema": {"flowSchema": ON},
    "monitoring": {"prometheus": {"podmonitor": ON, "rules": ON}},
    "network-policy": {"networkPolicy": ON},
    "holder-role": {"holderRole": ON},
    "cluster-wide": {"clusterWide": ON},
}
# tests/inject compares these with the chart.
OTHER_COMPONENTS = {"injection", "injection-beta", "injection-check"}


def values_for(components) -> dict:
    return {key: value for name in components for key, value in COMPONENTS[name].items()}


EVERYTHING = values_for(COMPONENTS) | {"dashboard": ON}
