"""The program's main thread has returned, so Python's thread pools refuse new work."""

import pytest

from tests.faults.hosts import said, wait_for_renewals
from tests.support.api import kubeconfig_token

pytestmark = pytest.mark.usefixtures("api_by_host_name")


@pytest.mark.parametrize("extra", ["probe", "exec plugin"])
def test_the_heartbeat_reconnects_and_atexit_releases(api, hosts, proxy, extra):
    if extra == "probe":
        hosts.where["probe"] = f"tcp://localhost:{api.plane.url.rpartition(':')[2]}"
    if extra == "exec plugin":
        hosts.use_exec_plugin(kubeconfig_token(api.plane.kubeconfig))
    program = hosts.run("""
        from lease_identity import Identity
        me = Identity(**where).__enter__()
        atexit.register(me.__exit__)

        def serve():
            threading.main_thread().join()
            say("serving", me.name)
            wait_for_the_test()

        threading.Thread(target=serve).start()
    """)
    [[name]] = said(program, "serving")
    assert proxy.silence_connections()
    program.wait_for_log("cannot renew the Lease: no answer")
    wait_for_renewals(api, name, 3)
    hosts.go_on()
    assert (program.wait_exit(), api.lease_names()) == (0, set())
    assert "Traceback" not in program.log


def test_the_library_can_be_imported_entered_and_read_afterwards(api, hosts):
    program = hosts.run("""
        def serve():
            threading.main_thread().join()
            from lease_identity import Identity, list_members, watch_members

            async def read():
                return await list_members(**where) + await anext(watch_members(**where))

            with Identity(**where) as me:
                say("members", *[member.name == me.name for member in asyncio.run(read())])

        threading.Thread(target=serve).start()
    """)
    assert (program.wait_exit(), program.output) == (0, "members True True\n")
    assert api.lease_names() == set()


def test_the_heartbeat_reconnects_when_no_thread_can_start(api, hosts, proxy):
    program = hosts.run("""
        from lease_identity import Identity
        with Identity(**where) as me:
            threading.stack_size(2**50)
            say("holding", me.name)
            wait_for_the_test()
    """)
    [[name]] = said(program, "holding")
    assert proxy.silence_connections()
    program.wait_for_log("cannot renew the Lease: no answer")
    wait_for_renewals(api, name)
    hosts.go_on()
    assert (program.wait_exit(), api.lease_names()) == (0, set())


def test_a_dns_server_that_hangs_costs_few_threads_and_delays_no_exit(hosts):
    hosts.where |= {"renew_interval": 0.01, "timeout": 3}
    program = hosts.run("""
        import socket
        from lease_identity import Identity
        socket.getaddrinfo = lambda *_: time.sleep(600)
        try:
            Identity(**where).__enter__()
        except TimeoutError:
            say("threads", threading.active_count())
    """)
    assert program.wait_exit() == 0
    assert 3 < int(said(program, "threads")[0][0]) <= 35
