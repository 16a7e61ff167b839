from tests.status.helpers import add_member


def test_it_says_that_it_has_recorded_only_if_it_has(api, cli):
    add_member(api, "a", group="web", labels={"version": "2"})

    recorded = cli("require", "web", at_least="version=2", leases_only=True)
    printed = cli("require", "web")

    assert recorded.stdout == printed.stdout == "at-least version=2\n"
    assert f"recorded; the group {api.namespace}/web now refuses" in recorded.stderr
    assert printed.stderr == ""
