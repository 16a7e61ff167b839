"""The library inside real gunicorn and uvicorn, set up as docs/library.md says."""

import contextlib
import re
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from tests.faults.hosts import GEVENT, said, wait_for_renewals
from tests.support.certificates import embedded
from tests.support.ports import free_port
from tests.support.waiting import wait_for_value, wait_until

DOCS = (Path(__file__).parents[2] / "docs/library.md").read_text()

WSGI_APP = """
    from lease_identity import Identity, list_members
    me = Identity(**where)

    def app(environ, start_response):
        if environ["PATH_INFO"] == "/spin":
            say("spinning", me.name)
            while not os.path.exists(os.environ["GO_ON"]):
                pass
        if environ["PATH_INFO"] == "/asyncio":
            asyncio.run(asyncio.sleep(0))  # It fails if this thread seems to be running a loop.
        start_response("200 OK", [])
        return [f"{me.name} {me.state}".encode()]
"""
WORKERS = pytest.mark.parametrize("kind", ["sync", "gevent"])


def documented(title):
    return re.search(rf"^```python\n(# {title}\n.*?)^```", DOCS, re.M | re.S)[1]


def gunicorn(hosts, kind, *flags, app="", hooks=True, wait=True):
    port = free_port()
    hosts.write("myapp.py", WSGI_APP, app)
    config = hosts.folder / "gunicorn.conf.py"
    config.write_text(documented("gunicorn.conf.py") if hooks else "")
    words = ["-m", "gunicorn", "--chdir", hosts.folder, "-c", config, "-b", f"127.0.0.1:{port}"]
    server = hosts.python(*words, "-k", kind, *flags, "myapp:app", port=port)
    return server.wait_listening() if wait else server


def check_stops_cleanly(api, server):
    try:
        server.terminate(timeout=10)
    except subprocess.TimeoutExpired:  # gunicorn loses a signal to a worker that is just starting.
        with contextlib.suppress(psutil.NoSuchProcess):
            for worker in psutil.Process(server.pid).children():
                worker.terminate()
    assert server.wait_exit() == 0
    assert api.lease_names() == set()
    assert not re.search("Traceback|WORKER TIMEOUT|SIGKILL", server.log)


@WORKERS
@pytest.mark.parametrize("preload", [["--preload"], []], ids=["preload", "no-preload"])
def test_each_gunicorn_worker_holds_a_lease_until_it_is_replaced(api, hosts, kind, preload):
    server = gunicorn(hosts, kind, "--workers=3", "--max-requests=5", *preload)
    first = wait_until(api.lease_names, satisfies=lambda names: len(names) == 3)

    def ask_until_one_is_replaced():
        name, state = server.get("/asyncio")[1].split()
        assert state == "holding"
        return name not in first

    wait_until(ask_until_one_is_replaced)
    workers = psutil.Process(server.pid).children
    wait_until(lambda: len(names := api.lease_names()) == len(workers()) == 3 and names != first)
    check_stops_cleanly(api, server)


@WORKERS
def test_one_lease_for_a_whole_gunicorn_outlasts_its_workers(api, hosts, kind):
    enter = "me.__enter__(); atexit.register(me.__exit__)"
    server = gunicorn(hosts, kind, "--preload", "--max-requests=1", app=enter, hooks=False)
    [name] = api.lease_names()
    wait_until(lambda: server.get("/") and server.log.count("Booting worker") >= 4)
    assert server.get("/") == (200, f"{name} stopped")
    wait_for_renewals(api, name)
    assert api.audit(verb="delete") == []
    check_stops_cleanly(api, server)


@WORKERS
def test_a_request_that_never_yields_delays_no_renewal(api, hosts, kind):
    server = gunicorn(hosts, kind, "--timeout=120")
    with pytest.raises(TimeoutError):
        server.get("/spin", timeout=0.5)
    [[name]] = said(server, "spinning")
    wait_for_renewals(api, name, 3)
    hosts.go_on()
    check_stops_cleanly(api, server)


def test_gevent_can_hold_two_leases_at_once_and_leaks_no_descriptor(hosts):
    program = hosts.run("""
        from gevent import monkey; monkey.patch_all()
        from lease_identity import Identity
        for _ in range(8):
            with Identity(**where) as one, Identity(**where) as other:
                say("open", len(os.listdir("/dev/fd")), one.state, other.state)
    """)
    assert (program.wait_exit(60), program.log) == (0, "")
    rounds = said(program, "open")
    assert [states for _, *states in rounds] == [["holding", "holding"]] * 8
    assert int(rounds[-1][0]) < int(rounds[2][0]) + 5


def test_a_preloaded_gevent_worker_verifies_the_apiserver(api, hosts, authority):
    """The worker patches `ssl` after the master has made the TLS context."""
    wrong = {"certificate-authority": "", "certificate-authority-data": embedded(authority.pem)}
    hosts.change_kubeconfig(wrong)
    server = gunicorn(hosts, "gevent", "--preload", wait=False)
    server.wait_for_log("the server's certificate is not trusted")
    assert api.lease_names() == set()


def test_gevent_greenlets_can_share_a_log_handler_with_us(api, hosts):
    """Our thread has the handler's lock, so gevent wakes the program from that thread."""
    program = hosts.run(
        GEVENT,
        """
        import logging
        from lease_identity import Identity

        class Slow(logging.Handler):
            def emit(self, record):
                seen.append(record.name)
                time.sleep(0.5)

        seen, logging.root.handlers = [], [Slow()]
        with Identity(**where) as me:
            logging.root.setLevel("INFO")
            say("holding", me.name)
            while not seen:
                time.sleep(0.01)
            logging.info("hello")
        say("logged", *seen)
        """,
    )
    api.delete_lease(said(program, "holding")[0][0])  # It logs a warning.
    assert (program.wait_exit(), program.log) == (0, "")
    assert said(program, "logged")[0][:2] == ["lease_identity", "root"]


def test_under_gevent_our_threads_work_through_atexit_and_then_sleep(api, hosts):
    """Python ends a thread that is still at work, and greenlet may crash at that."""
    program = hosts.run(
        GEVENT,
        """
        atexit.register(lambda: released.__exit__())  # Before the import, so it runs last.
        from lease_identity import Identity
        released, left = Identity(**where).__enter__(), Identity(**where).__enter__()

        class SlowShutdown:
            def __del__(self, sleep=monkey.get_original("time", "sleep"), write=os.write):
                write(1, b"finalizing\\n")
                sleep(3)

        sys.slow = SlowShutdown()
        say("left", left.name)
        """,
    )
    said(program, "finalizing")
    threads = psutil.Process(program.pid).threads()
    ours = [psutil.Process(each.id) for each in threads if each.id != program.pid]
    wake_ups = [thread.num_ctx_switches() for thread in ours]
    time.sleep(1.5 * hosts.where["renew_interval"])
    assert ours
    assert [thread.num_ctx_switches() for thread in ours] == wake_ups
    assert (program.wait_exit(), program.log) == (0, "")
    assert [[*api.lease_names()]] == said(program, "left")


def test_each_uvicorn_worker_holds_a_lease_until_it_is_replaced(api, hosts):
    hosts.write(
        "myapp.py",
        """
        from lease_identity import Identity
        me = Identity(**where)

        async def app(scope, receive, send):
            if scope["type"] == "lifespan":
                await receive()
                async with me:
                    await send({"type": "lifespan.startup.complete"})
                    await receive()
                await send({"type": "lifespan.shutdown.complete"})
            else:
                await send({"type": "http.response.start", "status": 200})
                await send({"type": "http.response.body", "body": me.name.encode()})
        """,
    )
    port = free_port()
    words = ["-m", "uvicorn", "--app-dir", hosts.folder, "--port", port, "--workers=2"]
    patient = "--timeout-worker-healthcheck=15"  # It may wait this long for a worker that exited.
    server = hosts.python(*words, patient, "--limit-max-requests=5", "myapp:app", port=port)
    first = wait_until(api.lease_names, satisfies=lambda names: len(names) == 2)
    server.wait_listening()  # A worker has its Lease before it listens. This is the first request.
    for _ in range(8):  # So one of the two gets five.
        assert server.get("/")[1] in first
    wait_for_value(lambda: len(api.lease_names() - first), 1)
    assert len(api.lease_names()) == 2
    check_stops_cleanly(api, server)
