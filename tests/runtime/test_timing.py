"""How the constants of runtime/timing.py depend on each other. All are in intervals."""

from hypothesis import given
from hypothesis import strategies as st

from lease_identity.hold.rules import next_beat
from lease_identity.kube.rules import retry_delay
from lease_identity.runtime import timing as t
from tests.support.values import seeded


def test_one_lost_request_does_not_make_a_lease_late():
    assert next_beat(0, 0, 1, 1) + t.REQUEST_DEADLINE + retry_delay(1, 1, None, 1) < t.ON_TIME


def test_a_late_holder_can_retry_once_more_before_it_is_stale():
    assert t.ON_TIME + t.LONGEST_RETRY + t.REQUEST_DEADLINE < t.LIVE


@seeded
@given(st.floats(0.01, 86400), st.integers(1, 100), st.none() | st.floats(0, 1e9))
def test_a_fixed_login_is_tried_before_the_others_count_again(interval, failures, retry_after):
    wait = t.LOGIN_PAUSE * interval + retry_delay(failures, interval, retry_after, 1)
    assert wait < t.SETTLE * interval


def test_after_an_outage_a_holder_renews_before_it_is_counted_as_stale():
    assert t.REQUEST_DEADLINE + t.LONGEST_RETRY < t.SETTLE


def test_a_holder_whose_age_is_in_doubt_has_time_for_a_renewal_and_a_retry():
    assert 1 + t.JITTER + t.REQUEST_DEADLINE + t.FIRST_RETRY < t.DOUBT <= t.LIVE


def test_a_stale_member_is_seen_before_its_lease_can_be_collected():
    assert t.LIVE + t.API_QUIET < t.REQUIRED_SILENCE


def test_a_quiet_view_keeps_the_pods_and_workloads_known_and_an_outage_does_not():
    assert t.API_QUIET < t.OBJECTS_CURRENT < t.CURRENT


def test_nothing_is_collected_while_holders_may_still_be_coming_back():
    assert t.SETTLE_RESTARTS + t.SETTLE <= t.REQUIRED_SILENCE


def test_a_collector_sees_a_renewal_before_it_deletes():
    # Its view may be this old, and a holder that is on time may have been silent for this long.
    assert t.CURRENT + t.ON_TIME < t.REQUIRED_SILENCE


def test_one_renewing_member_keeps_a_view_from_needing_lists():
    assert 1 + t.JITTER + t.EVENT_BATCH + t.BUSY_EVENT_BATCH < t.API_QUIET < t.LIST_PERIOD


def test_lists_alone_keep_a_view_current():
    deadline_of_a_page = 1
    assert t.LIST_PAUSE < t.API_QUIET
    assert t.API_QUIET + deadline_of_a_page < t.CURRENT


def test_a_view_stops_being_current_before_silence_could_make_a_member_stale():
    assert t.CURRENT + t.POLL < t.LIVE


def test_a_watch_is_reopened_before_it_counts_as_stalled():
    assert max(t.WATCH_PAUSE, t.LONGEST_RETRY) + t.EVENT_BATCH < t.WATCH_STALLED


def test_a_quiet_watch_recovers_only_after_a_list_could_have_shown_it_stalled():
    assert t.API_QUIET + t.WATCH_STALLED <= t.WATCH_PROVEN


def test_no_planned_wait_fails_liveness():
    assert max(t.LIST_PERIOD, t.LONGEST_RETRY_AFTER) + t.LONGEST_RETRY < t.STUCK


def test_a_failure_that_makes_the_lease_late_is_always_logged():
    assert t.LASTING <= t.ON_TIME < t.FLAPPING


def test_a_renewing_member_needs_no_trial_renewal():
    assert 1 + t.JITTER + t.EVENT_BATCH < t.TRIAL_AFTER


def test_trial_renewals_delay_neither_the_count_nor_the_collection():
    assert t.TRIAL_AFTER + t.TRIAL_POLL + 1 < t.LIVE
    assert t.TRIAL_AFTER + t.TRIAL_POLL + 1 + t.SETTLE < t.REQUIRED_SILENCE


def test_a_repeated_trial_that_hangs_has_failed_before_the_member_is_stale():
    assert t.TRIAL_POLL + 1 < t.TRIAL_AGAIN < t.LIVE - t.TRIAL_AFTER


def test_a_list_keeps_an_owner_informed_if_the_watch_is_dead():
    deadline_of_a_page = 1
    assert t.LIST_PAUSE < t.KEY_LIST_PAUSE < t.API_QUIET
    assert t.API_QUIET + deadline_of_a_page <= t.INFORMED


def test_an_owner_yields_to_a_member_of_the_last_release_before_that_one_owns():
    assert t.INFORMED + t.HANDOVER < t.CURRENT + t.HANDOVER


def test_after_an_outage_every_member_is_back_before_its_keys_move():
    assert t.REQUEST_DEADLINE <= t.LONGEST_RETRY < t.RETURN < 1.2


def test_work_that_fits_in_the_grace_also_ends_before_a_late_member_is_replaced():
    assert t.GRACE <= t.HANDOVER


def test_a_command_is_killed_before_its_key_moves_with_time_to_spare():
    assert 0 < t.KILL <= t.HANDOVER - 0.2
