"""`run --events`."""

from tests.support.api import RUN_VERBS
from tests.support.collection import outlast_a_collection
from tests.support.leases import OURS
from tests.support.waiting import wait_for_value, wait_until

FLAGS = {"watch_group": "web", "events": True, "renew_interval": "1s"}


def results(operators, result):
    return sum(each.metric("events_total", result=result) for each in operators)


def test_three_operators_post_one_event_for_each_thing(api, start):
    operators = [start(**FLAGS) for _ in range(3)]
    holder = start("hold", group="web", renew_interval="1s", lease_duration="12s").wait_ready()

    def wait_for_live(count):
        for each in operators:
            each.wait_ready()
            wait_for_value(
                lambda e=each: e.metric("leases", lease_group="web", state="live"), count
            )

    def about_holder():
        return [each for each in api.events() if each["regarding"]["name"] == holder.lease_name]

    wait_for_live(1)
    holder.pause()
    wait_until(lambda: results(operators, "duplicate") >= 2)
    holder.resume()
    wait_until(lambda: results(operators, "duplicate") >= 4)
    holder.kill()
    wait_for_value(
        lambda: [(each["type"], each["reason"]) for each in about_holder()],
        [
            ("Warning", "MemberDown"),
            ("Normal", "MemberBack"),
            ("Warning", "MemberDown"),
            ("Normal", "LeaseCollected"),
        ],
    )
    assert {each["regarding"]["kind"] for each in about_holder()} == {"Lease"}
    assert "has not been renewed since" in about_holder()[0]["note"]


def test_a_storm_in_one_group_is_limited_and_does_not_silence_another(api, start):
    api.create_leases(200, group="web", age=60, annotations=OURS)
    operator = start(**FLAGS).wait_ready()
    wait_for_value(lambda: results([operator], "posted") + results([operator], "dropped"), 200)
    assert len(api.events()) == 25
    api.create_lease("other", age=60, annotations=OURS)
    wait_until(lambda: "other" in [each["regarding"]["name"] for each in api.events()])
    assert operator.log.count("too many Events") == 1


def test_without_permission_all_else_goes_on_and_the_lease_stands_in_for_the_pod(api, start):
    account = api.create_account(RUN_VERBS)
    operator = start(kubeconfig=account.kubeconfig, events=True).wait_ready()
    outlast_a_collection(api)
    operator.wait_for_log("cannot post Events: 403 Forbidden")
    operator.wait_ready()
    assert results([operator], "failed") >= 1

    api.grant(account, "events.k8s.io", ["events"], "create")
    outlast_a_collection(api, annotations={"lease-identity/pod": "default/elsewhere"})
    assert {each["regarding"]["kind"] for each in wait_until(api.events)} == {"Lease"}
