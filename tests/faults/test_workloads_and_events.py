"""Whatever answers the calls for workloads and Events, the Leases are still held and counted."""

from aiohttp import web

from tests.faults.injections import (
    end_in_error,
    maintenance_page,
    pass_on,
    quote_the_token,
    refuse,
    swallow,
)
from tests.faults.member import Member
from tests.faults.test_secrets import hang_up, not_http
from tests.support.api import READ_VERBS
from tests.support.leases import OURS
from tests.support.waiting import wait_for_value, wait_until
from tests.support.workloads import RESOURCES, Workload


async def redirect_forever(exchange):
    return web.Response(status=307, headers={"Location": str(exchange.request.rel_url)})


async def strange_json(exchange):
    return web.json_response({"metadata": {}, "items": [{"metadata": []}]}, status=200)


FAULTS = [
    *(maintenance_page, strange_json, quote_the_token, redirect_forever),
    *(hang_up, not_http, swallow, refuse(401), refuse(410), end_in_error(500)),
]


def test_no_fault_ends_the_process_or_leaves_an_old_expected_count(api, proxy, start, tmp_path):
    member = Member("operator", api, tmp_path)
    member.cluster = {"server": proxy.url, "certificate-authority": str(proxy.ca_file)}
    api.grant(member.account, "apps", RESOURCES, *READ_VERBS)
    api.grant(member.account, "events.k8s.io", ["events"], "create")
    workload = Workload(api, "web", 0)
    flags = {"all_groups": True, "events": True, "log_level": "debug", "renew_interval": "1s"}
    operator = start(kubeconfig=member.write_kubeconfig(), **flags).wait_ready()

    def expected():
        return operator.metric("expected_members", lease_group="web")

    for number, fault in enumerate(FAULTS):
        wait_for_value(expected, number)

        async def only_those_calls(exchange, fault=fault):
            is_chosen = exchange.request.path.startswith(
                ("/apis/apps/v1/", "/apis/events.k8s.io/v1/")
            )
            return await (fault if is_chosen else pass_on)(exchange)

        with proxy.injecting(only_those_calls) as requests:
            proxy.end_watches()
            api.create_lease(group="web", age=60, annotations=OURS)
            wait_until(lambda: any(each.request.method == "POST" for each in requests))
            wait_for_value(expected, None)
            workload.scale(number + 1)
            wait_for_value(lambda: operator.metric("view_current", lease_group="web"), 1)

    wait_for_value(expected, len(FAULTS))
    assert member.token not in operator.log
    assert "Traceback" not in operator.log
    assert operator.terminate() == 0
