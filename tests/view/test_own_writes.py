"""A view that does not show our own renewal is wrong, and gives no count."""

from lease_identity.hold.rules import WriteProof
from lease_identity.view.rules.trust import NotCurrentReason
from tests.support.values import lease
from tests.support.views import current, new_view

BEFORE = lease("me", version=900), lease("other", version=901)


def after_a_restore():
    own = WriteProof(10.0)
    view, feed = new_view(own, "holder-me")
    own.succeeded(0, 0)
    feed.own_write(0, BEFORE[0])
    feed.list(0, 901, *BEFORE)
    assert view.not_current_reason(0) is None

    def renew(now, version):
        own.succeeded(now, now)
        feed.own_write(now, written := lease("me", renewed=now, version=version))
        return written

    return view, feed, renew


def test_there_is_no_count_while_lists_stay_in_the_past():
    view, feed, renew = after_a_restore()
    for now in range(10, 100, 10):
        renew(now, version=now)
        assert view.not_current_reason(now) is NotCurrentReason.OUTDATED
        feed.list(now, 901, *BEFORE)
        assert view.not_current_reason(now) is NotCurrentReason.OUTDATED


def test_each_renewal_that_is_missing_asks_for_one_list():
    _, feed, renew = after_a_restore()
    renew(10, version=10)
    assert feed.views.next_list_at() <= 10
    feed.list(10, 901, *BEFORE)
    assert feed.views.next_list_at() == 25


def test_when_lists_catch_up_the_others_get_time_to_renew():
    view, feed, renew = after_a_restore()
    for now in range(10, 60, 10):
        me = renew(now, version=now)
        feed.list(now, 901, *BEFORE)
    feed.list(51, 51, me, lease("other", renewed=-100, version=5))
    assert view.not_current_reason(51) is NotCurrentReason.SETTLING
    feed.event(52, lease("other", renewed=52, version=52))
    assert (view.not_current_reason(52), current(view).counts().leases["live"]) == (None, 2)


def test_a_list_that_is_older_than_our_last_write_is_not_current():
    view, feed, renew = after_a_restore()
    renew(10, version=950)
    feed.list(11, 901, *BEFORE)
    assert view.not_current_reason(11) is NotCurrentReason.OUTDATED


def test_a_list_that_was_sent_before_our_write_may_lack_it():
    view, feed, renew = after_a_restore()
    feed.list(10, 901, *BEFORE, meanwhile=lambda: renew(10, version=950))
    assert view.not_current_reason(10) is None


def test_a_deletion_of_our_lease_does_not_make_the_view_wrong():
    view, feed, renew = after_a_restore()
    renew(10, version=950)
    feed.list(11, 951, BEFORE[1])
    assert (view.not_current_reason(11), current(view).counts().leases["live"]) == (None, 1)
