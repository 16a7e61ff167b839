"""Logins need a thread, and a child process or a DNS look-up. A program may restrict all three."""

import contextlib

import pytest

from tests.faults.hosts import GEVENT, said, wait_for_renewals
from tests.support.api import kubeconfig_token

IMPORT = "from lease_identity import Identity\n"
HOLD = """
    def hold():
        with Identity(**where, timeout=15) as me:
            say("holding", me.name)
            wait_for_the_test()
"""
PROGRAMS = {
    "gevent": [GEVENT, IMPORT, HOLD, "hold()"],
    "gevent after our import": [IMPORT, GEVENT, HOLD, "hold()"],  # As with gunicorn's --preload.
    "after the main thread": [
        IMPORT,
        HOLD,
        "threading.Thread(target=lambda: (threading.main_thread().join(), hold())).start()",
    ],
}

pytestmark = pytest.mark.usefixtures("api_by_host_name")


@pytest.mark.parametrize("login", ["exec plugin", "oidc"])
@pytest.mark.parametrize("kind", PROGRAMS)
def test_a_login_works(api, hosts, authority, kind, login):
    token = kubeconfig_token(api.plane.kubeconfig)
    with contextlib.ExitStack() as stack:
        if login == "oidc":
            stack.enter_context(hosts.using_oidc(token, authority))
        else:
            hosts.use_exec_plugin(token)
        program = hosts.run(*PROGRAMS[kind])
        [[name]] = said(program, "holding")
        wait_for_renewals(api, name, 1)
        hosts.go_on()
        assert (program.wait_exit(), api.lease_names()) == (0, set())
    assert "Traceback" not in program.log


def test_a_login_that_gets_no_thread_is_retried(api, hosts):
    hosts.use_exec_plugin(kubeconfig_token(api.plane.kubeconfig))
    program = hosts.run("""
        from lease_identity import Identity
        with Identity(**where) as me:
            threading.stack_size(2**50)
            while me.state == "holding":
                time.sleep(0.05)
            threading.stack_size(0)
            say("then", me.state, me.name)
            wait_for_the_test()
    """)
    [[state, name]] = said(program, "then")
    assert state == "failing"
    program.wait_for_log("the credential plugin sh cannot be run .can't start new thread")
    wait_for_renewals(api, name, 1)
    hosts.go_on()
    assert (program.wait_exit(), api.lease_names()) == (0, set())
