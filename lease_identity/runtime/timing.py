"""Every time that is measured in renew intervals, with its reason.

They depend on each other, and tests/runtime/test_timing.py says how. Read it before you change one.
"""


# Renewing a Lease

# Spreads the renewals of holders that started together.
JITTER = 0.04
# For one request. If the request is lost, a retry can still be on time.
REQUEST_DEADLINE = 0.75
# The wait after one failure. It doubles with each further failure, up to LONGEST_RETRY.
FIRST_RETRY = 0.1
# Holders come back from an outage this close together, so the others know how long to wait.
LONGEST_RETRY = 1
# New credentials, or a new address of the API, are noticed within this time.
LOGIN_PAUSE = 0.5
# The shortest time between two extra renewals that send a program's new data.
UPDATE_PAUSE = 0.02

# The state of a Lease

# A Lease is on time if it has missed at most one renewal.
ON_TIME = 2
# A Lease is live, and not stale, for this long after a renewal. It is also the shortest duration.
LIVE = 4

# Keeping the view current

# A LIST corrects what a watch has lost, even if the watch seems to work.
LIST_PERIOD = 6
# Without an update from the API for this long, a LIST checks whether the API is there.
API_QUIET = 1.5
# Without an update for this long, the view is not current.
CURRENT = 3
# After an outage, holders get this long to renew before the view counts them as stale.
SETTLE = 2
# A failed renewal of our own starts that wait again, but only this long after the outage.
SETTLE_RESTARTS = 4
# If clocks disagree about a Lease, its holder gets this long to show that it is running.
DOUBT = 2
# The shortest time between two LISTs.
LIST_PAUSE = 0.25
# The shortest time between opening two watches.
WATCH_PAUSE = 0.5
# A watch is replaced if a LIST has shown a change, and the watch sends nothing for this long.
WATCH_STALLED = 1.5
# A watch with no events has recovered if no LIST has shown a missed change for this long.
WATCH_PROVEN = 3
# Events are read in batches, at most this far apart, because that costs much less CPU.
EVENT_BATCH = 0.02
# The same for a member that takes keys, if many events come and it is short of CPU.
BUSY_EVENT_BATCH = 0.15
# How often to check for what changes by time alone, such as a view that stops being current.
POLL = 0.25

# Owning keys

# A new member stays up this long before it takes keys from others, because it may be crash-looping.
PROBATION = 2
# After an outage, the others get this long to come back before their keys move.
RETURN = 1.1
# A member owns keys only this long after it last knew all Leases of its group.
INFORMED = 2.5
# If the watch has not sent our first renewal back in this time, a LIST takes its place.
ECHO = 0.02
# The shortest time between two LISTs that only ownership needs.
KEY_LIST_PAUSE = 0.5
# After a true `owns()`, a join leaves the key where it is for this long, by default.
GRACE = 0.5
# Unless the old owner says that it has stopped, a key has no owner for at least this long.
HANDOVER = 0.5
# A command of `exec` that must stop has this long between SIGTERM and SIGKILL. It fits in HANDOVER.
KILL = 0.3
# In seconds: after SIGTERM, work on keys may go on this long. By default, the kubelet waits 30 s.
WORK_AFTER_SIGTERM_SECONDS = 25.0

# Commands that read again and again

# The longest pause between two LISTs of `wait`, and between two test writes of `prune`.
COMMAND_POLL = 0.5

# Trial renewals

# A Lease gets a trial when it has been silent for this many of its holder's intervals.
TRIAL_AFTER = 1.5
# The trial is repeated this long before the member would count as stale. If a webhook hangs, the
# trial then has time to reach its deadline.
TRIAL_AGAIN = 1.25
# A new group gets its first trial within this time.
TRIAL_POLL = 0.1
# The wait after a refused trial, if only the collection of that Lease depends on it.
TRIAL_SLOW_RETRY = 6

# Following workloads and pods

# They are not known if the API has not answered for this long, or their watch has been closed.
OBJECTS_CURRENT = 2
# The server ends each watch after this long, and after 85 s at most.
OBJECT_WATCH = 8.5
# If kopf opens no new watch for this long, it is restarted.
POD_WATCH_STUCK = 4
# A LIST is expensive, and a break of the watch causes one anyway.
OBJECT_LIST_PERIOD = 720
# The wait before the next try, if there is no permission.
FORBIDDEN_PAUSE = 6
# A pod that is gone can still prove a down note for this long, in case the first write fails.
GONE_POD_KEPT = 30

# Following requirements

# While no group has any, and no member changes, a collector looks for them this often.
RECORD_LIST_PERIOD = 180

# Reporting a loss

# A member that is down with no clear reason may be about to get a better down note.
NOTE_WAIT = 0.5

# Collecting

# A Lease is deleted only if it stayed unchanged for this long while our own renewals succeeded.
REQUIRED_SILENCE = 6
# A deletion can wait longer than a renewal, so it obeys a Retry-After of up to this.
LONGEST_RETRY_AFTER = 6

# Logs and health

# A failure is not logged again if it comes back within this time after a recovery...
FLAPPING = 30
# ...unless it then lasts this long.
LASTING = 2
# A loop that makes no progress for this long, plus a fixed grace period, fails /livez.
STUCK = 10
