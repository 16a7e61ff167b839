"""What the members socket answers while the view is not current."""

import os
import signal

from grpc import StatusCode

from lease_identity.serve.v1 import members_pb2 as pb
from tests.serve.calls import SLOW_HOLDER, Event, gist, read_until, refusal
from tests.support.api import READ_VERBS, RUN_VERBS
from tests.support.waiting import wait_until


def test_no_answer_at_first_and_the_last_view_during_an_outage(api, start, client, socket_path):
    api.create_lease("member", annotations=SLOW_HOLDER)
    account = api.create_account([])
    observer = start(
        "observe", kubeconfig=account.kubeconfig, socket=socket_path, renew_interval="1s"
    )
    observer.wait_for_log("serving unix:")
    for call in (client.list, lambda: client.get("member"), lambda: next(client.watch())):
        assert "not been listed" in refusal(call, StatusCode.FAILED_PRECONDITION)

    api.set_verbs(account, READ_VERBS)
    watch = client.wait_synced().watch()
    read_until(watch, Event.SYNCED)
    os.kill(api.plane.apiserver_pid, signal.SIGSTOP)
    try:
        flip = next(watch)
        assert (flip.type, flip.view.current) == (Event.VIEW_CHANGED, False)
        assert "no update from the API" in flip.view.reason
        answer = client.list()
        assert [(each.name, each.state) for each in answer.members] == [("member", pb.Member.LIVE)]
        assert answer.view == client.get("member").view == flip.view
        added, synced = read_until(client.watch(), Event.SYNCED)
        assert (added.member, synced.view) == (answer.members[0], flip.view)
    finally:
        os.kill(api.plane.apiserver_pid, signal.SIGCONT)

    back = next(watch)
    assert (back.type, back.view.current) == (Event.VIEW_CHANGED, True)
    assert back.view.as_of.ToMilliseconds() > flip.view.as_of.ToMilliseconds()


def test_refused_writes_change_no_member(api, start, client, socket_path):
    account = api.create_account(RUN_VERBS)
    runner = start("run", kubeconfig=account.kubeconfig, socket=socket_path, renew_interval="1s")
    watch = client.wait_synced().watch()
    read_until(watch, Event.SYNCED)

    api.set_verbs(account, READ_VERBS)
    flip = next(watch)
    assert (flip.type, flip.view.current) == (Event.VIEW_CHANGED, False)
    api.create_lease("meanwhile", annotations=SLOW_HOLDER)
    # By the third LIST from now, the view has the new member, and our own Lease is stale in it.
    lists = len(api.audit(verb="list", user=account.user))
    wait_until(lambda: len(api.audit(verb="list", user=account.user)) >= lists + 3)
    answer = client.list()
    assert [(m.name, m.state) for m in answer.members] == [(runner.lease_name, pb.Member.LIVE)]
    assert answer.view == flip.view
    assert "last current view" in refusal(lambda: client.get("meanwhile"), StatusCode.NOT_FOUND)

    api.set_verbs(account, RUN_VERBS)
    *changes, back = read_until(watch, Event.VIEW_CHANGED)
    assert [gist(event) for event in changes] == [("ADDED", "meanwhile", "LIVE")]
    assert back.view.current
