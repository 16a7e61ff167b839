"""`status --watch`."""

import json
import signal

from tests.status.helpers import add_member, on_terminal, words
from tests.support.api import READ_VERBS
from tests.support.waiting import wait_until

NOT_CURRENT = "the view is not current: "
# Long enough that the view stays current on a busy machine. Otherwise there is more output.
CALM = "10s"


def wait_for_lines(instance, count: int) -> list[str]:
    output = wait_until(lambda: instance.output, satisfies=lambda text: text.count("\n") >= count)
    return output.splitlines()


def test_piped_it_prints_the_table_and_then_only_changes(api, start):
    add_member(api, "a", "node-1")
    watch = start("status", watch=True, expected=2, renew_interval=CALM)
    wait_for_lines(watch, 3)

    api.renew_lease("a")
    add_member(api, "b", "node-2")
    wait_for_lines(watch, 5)
    api.delete_lease("a")
    wait_for_lines(watch, 7)
    watch.send_signal(signal.SIGINT)

    assert (watch.wait_exit(), watch.log) == (0, "")
    assert [" ".join(line[:3]) for line in words(watch.output)] == [
        "NAME HOSTNAME STATE",
        "a node-1 live",
        "1 live (expected",
        "b node-2 live",
        "2 live (expected",
        "a node-1 gone",
        "1 live (expected",
    ]


def test_json_is_one_document_a_line_for_each_change(api, start):
    watch = start("status", watch=True, output="json", renew_interval=CALM)
    wait_for_lines(watch, 1)

    add_member(api, "a")
    wait_for_lines(watch, 2)
    api.renew_lease("a")
    api.patch_lease("a", {"metadata": {"labels": {"zone": "b"}}})
    wait_for_lines(watch, 3)

    assert watch.terminate() == 0
    documents = map(json.loads, watch.output.splitlines())
    labels = [[member["labels"] for member in each["members"]] for each in documents]
    assert labels == [[], [{}], [{"zone": "b"}]]
    assert watch.log.startswith(f"the namespace {api.namespace} has no Leases")


def test_a_lone_holder_that_crashes_goes_stale_with_no_event(start):
    holder = start("hold", hostname="node-1", lease_duration="1h")
    watch = start("status", watch=True)

    def last_row():
        return [row[1:3] for row in words(watch.output) if "node-1" in row][-1:]

    wait_until(lambda: last_row() == [["node-1", "live"]])
    holder.kill()
    wait_until(lambda: last_row() == [["node-1", "stale"]])


def test_while_it_cannot_read_it_says_why_and_shows_no_member(api, start, tmp_path):
    add_member(api, "a", "node-1")
    account = api.create_account(READ_VERBS)
    flags = {"kubeconfig": account.kubeconfig, "watch": True, "renew_interval": "500ms"}
    table, script = start("status", **flags), start("status", output="json", **flags)
    why = NOT_CURRENT + "cannot list the Leases: the verb 'list'"

    with on_terminal(tmp_path, "status", namespace=api.namespace, **flags) as tty:
        tty.wait_for_frame("1 live")
        wait_until(lambda: "1 live" in table.output and script.output)

        api.set_verbs(account, [])
        assert "live" not in tty.wait_for_frame(why)
        wait_until(lambda: why in table.output and why in script.log)
        documents = script.output.count("\n")

        api.set_verbs(account, READ_VERBS)
        tty.wait_for_frame("1 live")
        wait_until(lambda: "node-1" in table.output.rpartition(NOT_CURRENT)[2])
        lines = wait_for_lines(script, documents + 1)

    assert {json.loads(line)["counts"]["live"] for line in lines} == {1}


def test_without_permission_to_watch_it_warns_once_and_uses_lists(api, start, tmp_path):
    add_member(api, "a", "node-1")
    account = api.create_account(["list"])
    flags = {"kubeconfig": account.kubeconfig, "watch": True, "renew_interval": "2s"}
    script = start("status", output="json", **flags)
    why = "changes appear up to 3s late, because the Leases cannot be watched: the verb 'watch'"

    with on_terminal(tmp_path, "status", namespace=api.namespace, **flags) as tty:
        assert "1 live" in tty.wait_for_frame(why)
        wait_until(lambda: why in script.log)
        add_member(api, "b", "node-2")
        lines = wait_for_lines(script, 2)
        assert script.log.count(why) == script.log.count("missing pods") == 1
        assert script.log.count("\n") == 2

        api.set_verbs(account, READ_VERBS)
        wait_until(lambda: tty.frame, satisfies=lambda frame: why not in frame)

    assert [json.loads(line)["counts"]["live"] for line in lines] == [1, 2]


def test_a_tall_table_fits_the_terminal_with_problems_first(api, control_plane, tmp_path):
    for number in range(20):
        add_member(api, f"member-{number}", "[bold]東京")
    add_member(api, "z" * 30, "龘", age=3005)
    flags = {"kubeconfig": control_plane.kubeconfig, "namespace": api.namespace, "watch": True}

    with on_terminal(tmp_path, "status", size=(10, 70), **flags) as tty:
        frame = tty.wait_for_frame("20 live, 1 stale")
        wait_until(lambda: tty.frame != frame, what="the ages to increase")
        tty.process.send_signal(signal.SIGINT)

        assert tty.wait_exit() == 0
        assert "\x1b[?1049l" in tty.raw, "the shell gets its screen back"
    lines = frame.splitlines()
    assert len(lines) == 10
    assert lines[2].split()[:4] == ["z" * 30, "龘", "stale", "50m"]
    assert lines[3].split()[1] == "[bold]東京"
    assert lines[-2].strip() == "... and 15 more"
