"""The library in a program that forks."""

import pytest

from tests.faults.hosts import GEVENT, said, wait_for_renewals
from tests.support.api import kubeconfig_token
from tests.support.waiting import wait_until

THREADS = pytest.mark.parametrize("patch", ["", GEVENT], ids=["threads", "gevent"])


def test_an_identity_made_at_import_gives_each_worker_a_lease(api, hosts):
    program = hosts.run("""
        import multiprocessing
        from lease_identity import Identity
        me = Identity(**where)

        def work():
            before = me.name, me.state
            with me:
                say("worker", *before, me.name)
                wait_for_the_test()

        if __name__ == "__main__":
            name = me.name
            workers = [multiprocessing.get_context("fork").Process(target=work) for _ in "abc"]
            [worker.start() for worker in workers]
            with me:
                say("parent", name)
                [worker.join() for worker in workers]
    """)
    workers, [[parent]] = said(program, "worker", 3), said(program, "parent")
    assert all(words == [words[2], "starting", words[2]] for words in workers)
    assert api.lease_names() == {parent, *(words[2] for words in workers)}
    assert len(api.lease_names()) == 4
    hosts.go_on()
    assert (program.wait_exit(), api.lease_names()) == (0, set())


@THREADS
def test_a_child_leaves_the_block_at_once_and_disturbs_nothing(api, hosts, patch):
    program = hosts.run(
        patch,
        """
        import gc, logging, warnings
        from lease_identity import Identity
        warnings.filterwarnings("ignore", ".*multi-threaded")
        with Identity(**where | {"renew_interval": 2}) as me:
            for _ in range(5):
                began = time.monotonic()
                if (child := os.fork()) == 0:
                    gc.collect()
                    say("child", me.name, me.state)
                    sys.exit(0)
                say("exited", os.waitpid(child, 0)[1], time.monotonic() - began)
            say("parent", me.name, me.state)
            wait_for_the_test()
        """,
    )
    [[name, state]] = said(program, "parent")
    assert state == "holding"
    assert said(program, "child") == [[name, "stopped"]] * 5
    statuses, seconds = zip(*said(program, "exited"), strict=True)
    assert set(statuses) == {"0"}
    assert min(map(float, seconds)) < 2  # The shortest wait that it could run into.
    wait_for_renewals(api, name)
    assert api.audit(verb="delete") == []
    hosts.go_on()
    assert (program.wait_exit(), program.log, api.lease_names()) == (0, "", set())


@THREADS
def test_a_child_holds_its_own_lease_and_does_not_renew_its_parents(api, hosts, patch):
    program = hosts.run(
        patch,
        """
        from lease_identity import Identity, list_members, watch_members

        async def count():
            watched = await anext(watch_members(**where))
            return len(await list_members(**where)), len(watched)

        with Identity(**where) as me:
            say("parent", me.name, *asyncio.run(count()))
            if os.fork():
                wait_for_the_test()
                os._exit(0)  # A crash.
            with me:
                say("child", os.getpid(), me.name, me.state, *asyncio.run(count()))
                parent = os.getppid()
                while os.getppid() == parent:
                    time.sleep(0.05)
                time.sleep(5 * where["renew_interval"])
        """,
    )
    [[parent, *counts]] = said(program, "parent")
    [[_, child, *rest]] = said(program, "child")
    assert (counts, rest) == (["1", "1"], ["holding", "2", "2"])
    assert api.lease_names() == {parent, child}

    hosts.go_on()
    program.wait_exit()
    wait_for_renewals(api, child, 1)
    last = api.get_lease(parent)
    wait_until(lambda: api.lease_names() == {parent})
    assert api.get_lease(parent) == last


def test_a_fork_while_the_credential_plugin_runs(api, hosts):
    hosts.use_exec_plugin(kubeconfig_token(api.plane.kubeconfig), seconds=1)
    program = hosts.run("""
        from lease_identity import Identity
        with Identity(**where) as me:
            while "login" not in [thread.name for thread in threading.enumerate()]:
                time.sleep(0.01)
            if child := os.fork():
                os.waitpid(child, 0)
            else:
                with me:
                    say("child", me.name)
                    wait_for_the_test()
    """)
    [[name]] = said(program, "child")
    wait_for_renewals(api, name, 4)  # Longer than the token that it could inherit.
    hosts.go_on()
    assert program.wait_exit() == 0


def test_workers_with_one_stable_id_share_one_lease_without_a_fight(api, hosts):
    program = hosts.run("""
        from lease_identity import Identity
        me = Identity(**where, stable_id="pod-0")
        os.fork() and os.fork()
        with me:
            while not os.path.exists(os.environ["GO_ON"]):
                say("state", me.holder, me.state)
                time.sleep(0.2)
    """)

    def states():
        return dict(said(program, "state"))

    wait_until(lambda: sorted(states().values()) == ["displaced", "displaced", "holding"])
    [lease] = api.list_leases()
    wait_for_renewals(api, lease["metadata"]["name"], 3)
    [later] = api.list_leases()
    assert later["spec"]["leaseTransitions"] == lease["spec"]["leaseTransitions"]
    assert states()[later["spec"]["holderIdentity"]] == "holding"
    hosts.go_on()
    assert program.wait_exit() == 0


def test_a_child_of_an_operator_leaves_its_lease_alone(api, hosts):
    program = hosts.run("""
        from lease_identity.operator import install
        membership = install(**where)
        me = membership.identity
        asyncio.run(membership.start())
        if (child := os.fork()) == 0:
            say("child", me.state)
            asyncio.run(membership.stop())
            asyncio.run(membership.start())
            while me.state != "holding":
                time.sleep(0.05)
            say("own", me.name)
            asyncio.run(membership.stop())
            sys.exit(0)
        say("parent", os.waitpid(child, 0)[1], me.name)
        wait_for_the_test()
    """)
    [[status, name]] = said(program, "parent")
    assert (status, said(program, "child")) == ("0", [["stopped"]])
    assert said(program, "own") != [[name]]
    wait_for_renewals(api, name)
    assert api.lease_names() == {name}
