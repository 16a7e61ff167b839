"""Keys after a fork, with and without gevent."""

import pytest

from tests.faults.hosts import GEVENT, said

pytestmark = pytest.mark.parametrize("patch", ["", GEVENT], ids=["plain", "gevent"])

START = """
from lease_identity import Group, Identity, KeyLost

me = Identity(**where, timeout=None)
group = Group(identity=me)
KEYS = [*map(str, range(40))]

def until(condition):
    while not condition():
        time.sleep(0.05)
"""


def ends_cleanly(program):
    return (program.wait_exit(), "Traceback" in program.log) == (0, False)


def test_a_forked_child_owns_nothing_until_it_enters(hosts, patch):
    program = hosts.run(
        patch,
        START,
        """
        with me, group:
            next(_ for _ in group.ownership_changes() if group.owns("a"))
            if os.fork() == 0:
                say("child", group.owns("a"), group.members, *group.changes())
                with me, group:
                    say("entered", len(group.members), len([*group.metrics().collect()]) > 0)
                os._exit(0)
            os.wait()
            say("parent", any(group.owns("a") for _ in group.ownership_changes()))
        """,
    )
    assert said(program, "child") == [["False", "None", "None"]]
    assert said(program, "entered") == [["2", "True"]]
    assert said(program, "parent") == [["True"]]
    assert ends_cleanly(program)


def test_an_inherited_claim_is_lost_in_the_child_only(hosts, patch):
    program = hosts.run(
        patch,
        START,
        """
        with me, group:
            try:
                with group.claim("a") as claim:
                    if os.fork() == 0:
                        say("child", claim.lost, claim.wait_until_wanted(), group.owner("a"))
                    else:
                        os.wait()
                        say("parent", claim.lost, claim.wanted, group.owner("a").name == me.name)
            except KeyLost as error:
                say("raised", error.key)
                try:
                    group.claim("a").__enter__()
                except RuntimeError:
                    say("refused")
                os._exit(0)
        """,
    )
    assert said(program, "child") == [["True", "True", "None"]]
    assert said(program, "parent") == [["False", "False", "True"]]
    assert (said(program, "raised"), said(program, "refused")) == ([["a"]], [[]])
    assert ends_cleanly(program)


def test_a_child_that_enters_gets_its_keys_from_the_tasks_of_its_parent(hosts, patch):
    """Under gevent, the child also inherits the threads that do its parent's work."""
    program = hosts.run(
        patch,
        START,
        """
        working = set()

        def serve(role):
            pid = os.getpid()

            def work(key, claim):
                say("began", role, key, claim.token, os.getpid() == pid)
                working.add((role, key))
                claim.wait_until_wanted()
                time.sleep(0.1)
                if os.getpid() == pid:
                    say("ended", role, key, claim.token, claim.lost)

            thread = threading.Thread(target=group.run_per_key, args=(KEYS, work))
            thread.start()
            return thread

        with me, group:
            runner, parent = serve("parent"), me.name
            until(lambda: len(working) == len(KEYS))
            if os.fork() == 0:
                with me, group:
                    runner = serve("child")
                    until(lambda: any(role == "child" for role, _ in working))
                    names = lambda: {getattr(group.owner(key), "name", None) for key in KEYS}
                    until(lambda: names() == {parent, me.name})
                    me.drain()
                    runner.join()
                os._exit(0)
            say("status", os.wait()[1])
            until(lambda: all(map(group.owns, KEYS)))
            me.drain()
            runner.join()
        """,
    )
    assert said(program, "status") == [["0"]]
    assert ends_cleanly(program)
    assert {role for role, *_ in said(program, "began")} == {"parent", "child"}
    assert {in_its_process for *_, in_its_process in said(program, "began")} == {"True"}
    assert {lost for *_, lost in said(program, "ended")} == {"False"}
    lines = [line.split() for line in program.output.splitlines() if not line.startswith("status")]
    for key in map(str, range(40)):
        steps = [(step, int(token)) for step, _, its_key, token, _ in lines if its_key == key]
        tokens = sorted({token for _, token in steps})
        assert steps == [(step, token) for token in tokens for step in ("began", "ended")]


def test_a_forked_child_claims_with_asyncio(hosts, patch):
    program = hosts.run(
        patch,
        START,
        """
        async def work(key, claim):
            say("task", claim.token)
            me.drain()
            await claim.until_wanted()

        async def main():
            async with me, group:
                async with group.claim("a") as claim:
                    say("claim", claim.token, group.owner("a").name == me.name)
                await group.run_per_key(["a"], work)

        with me, group, group.claim("a") as claim:
            say("claim", claim.token, group.owner("a").name == me.name)
        if os.fork() == 0:
            asyncio.run(main())
            os._exit(0)
        say("status", os.wait()[1])
        """,
    )
    assert said(program, "status") == [["0"]]
    (first, is_parent), (second, is_child) = said(program, "claim")
    ((third,),) = said(program, "task")
    assert (is_parent, is_child) == ("True", "True")
    assert int(first) < int(second) <= int(third)
    assert ends_cleanly(program)


def test_two_threads_each_run_their_own_keys(hosts, patch):
    """Under gevent, both are in one thread of the operating system."""
    program = hosts.run(
        patch,
        START,
        """
        working = set()

        def work(key, claim):
            working.add(key)
            claim.wait_until_wanted()

        with me, group:
            threads = []
            for key in "ab":
                thread = threading.Thread(target=group.run_per_key, args=([key], work))
                threads.append(thread)
                thread.start()
                until(lambda: key in working or not thread.is_alive())
            say("working", *sorted(working))
            me.drain()
            for thread in threads:
                thread.join()
        """,
    )
    assert said(program, "working") == [["a", "b"]]
    assert ends_cleanly(program)
