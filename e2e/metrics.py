"""Reads Prometheus text."""

from prometheus_client.parser import text_string_to_metric_families


def total(text: str, name: str, **labels: str) -> float | None:
    """The sum of the matching series, or None if none match. Absent is not the same as 0."""
    lines = "\n".join(line for line in text.splitlines() if line.startswith(name))
    values = [
        sample.value
        for family in text_string_to_metric_families(lines)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]
    return sum(values) if values else None
