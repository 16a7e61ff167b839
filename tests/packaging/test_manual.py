"""The tables that `make manual` writes."""

import json

import pytest

from tests.support.manual import SCHEMA, VALUES, flag_table, pages, value_tables


def tables_after(old="", new=""):
    return value_tables(VALUES.read_text().replace(old, new), json.loads(SCHEMA.read_text()))


def test_the_tables_are_up_to_date():
    for page, text in pages().items():
        assert page.read_text(encoding="utf-8") == text, "run `make manual`"


def test_a_row_has_the_name_and_the_default():
    assert "\n| `--namespace NAME`, `-n` | run, hold, " in flag_table()
    assert "\n| `--gc on\\|off\\|dry-run` | run | `on` | " in flag_table()
    assert "\n| `prometheus.podmonitor.interval` | `45s` | " in tables_after(": 30s", ": 45s")
    assert "\n| `podDisruptionBudget.maxUnavailable` | `1` | " in tables_after()


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("# -- Post Events", "# Post Events", "no `# --` comment for events.enabled$"),
        ("# minAvailable:", "", "no `# --` comment for podDisruptionBudget.minAvailable$"),
        ("\nrbac:", "\n# -- New.\nextra: 1\nrbac:", "values.schema.json does not have extra$"),
    ],
)
def test_the_descriptions_and_the_schema_must_agree(old, new, error):
    with pytest.raises(ValueError, match=error):
        tables_after(old, new)
