"""`--apiservers`, when one of two real apiservers dies."""

from tests.status.apiservers import FLAGS, count, members, reading
from tests.support.plane import audited_plane, hostname_prefix
from tests.support.waiting import wait_for_value

# Four missed renewals of 10 s, and a LIST after 15 s of silence: a minute, on an idle machine.
STALE_TIMEOUT = 90


def states(launcher) -> dict[str, str]:
    return {member["hostname"]: member["state"] for member in members(launcher)}


def test_a_killed_apiserver_goes_stale_and_is_live_again_after_its_restart(tmp_path):
    with (
        audited_plane(apiserver_prefix=hostname_prefix("first")) as plane,
        reading(plane, tmp_path) as (launcher, api),
    ):
        second = plane.add_apiserver(prefix=hostname_prefix("second"))
        api.create_lease("kube-scheduler", group=None)
        observer = launcher.start("observe", **FLAGS).wait_ready()
        wait_for_value(lambda: count(observer, "live"), 2)
        assert states(launcher) == {"first": "live", "second": "live"}

        second.stop()
        wait_for_value(lambda: count(observer, "stale"), 1, STALE_TIMEOUT)
        assert count(observer, "live") == 1
        # A reader that starts now dates the renewal from whole seconds, so up to 2 s later.
        wait_for_value(lambda: states(launcher), {"first": "live", "second": "stale"})
        assert launcher.run("status", expected=2, **FLAGS).returncode == 1

        second.start()
        wait_for_value(lambda: count(observer, "live"), 2)
        assert states(launcher) == {"first": "live", "second": "live"}
        observer.wait_for_log(r"(?s)\(second\) is stale.*\(second\) is back")
        assert "no apiserver identity Leases" not in observer.log
