"""Which down note, if any, the status of a pod proves for a Lease.

A holder and its kubelet use the same clock, the node's, so their times can be compared even if that
clock is wrong. But the kubelet rounds its times down to the second. If a second leaves it unclear
which run of a container holds the Lease, there is no note: missed renewals still show the crash.
"""

from lease_identity.lease.down_note import NODE_LOST, POD_DELETED, STOPPED, DownNote
from lease_identity.lease.lease import Lease, read_time
from lease_identity.pods.rules.status import BY_TAINT, Container, Exit, ObservedPod, Termination
from lease_identity.view.rules.state import ObservedLease

_CLEAN_EXIT_CODES = (0, 143)  # 143 is the result of SIGTERM.
_KILLED = Exit("Error", 137)
_DATING_SECONDS = 2.5  # A renewal may be dated this much too late.
_NOT_SHOWN = DownNote("Restarted", "the kubelet no longer shows how this run ended", ended=True)


def note_to_write(observed: ObservedLease, pod: ObservedPod, at: float) -> DownNote | None:
    """None also if the Lease already has a note that says as much."""
    lease, named = observed.lease, observed.lease.profile.pod
    if named is None or named.uid is None or named.uid not in (pod.uid, pod.alias):
        return None
    note = None
    # Some proofs have no time. A renewal after we saw the proof shows that it is wrong.
    if lease.renewed is not None and observed.renewal.at <= pod.seen_at + _DATING_SECONDS:
        note = _of_containers(lease, pod, lease.renewed) or _of_finished_pod(
            lease, pod, lease.renewed
        )
    if note is None and (at > observed.live_until or lease.down):
        note = _of_silence(pod)
    return note if note and note.replaces(lease.down) else None


def _of_containers(lease: Lease, pod: ObservedPod, renewed: float) -> DownNote | None:
    holder = _holders_container(lease, pod)
    holders_end = _end_of_holder(holder, lease, pod, renewed) if holder else None
    if lease.profile.server_container is None:
        return holders_end and _with_cause(holders_end, lease, pod)
    server = pod.containers.get(lease.profile.server_container)
    if server is None or server.was_running_at(renewed):
        return None
    if holders_end is not None:
        return _with_cause(_end_of_server(server, pod, renewed) or holders_end, lease, pod)
    # The sidecar runs on, so the server may restart under the same Lease.
    run = next((run for run in server.terminations if _before_end(renewed, run)), None)
    note = run and _note(run.exit, pod)._replace(ended=False)
    # In a rollout the server stops first, and the sidecar releases the Lease a moment later.
    return None if note is None or note.is_clean or pod.finished else note


def _holders_container(lease: Lease, pod: ObservedPod) -> Container | None:
    if lease.profile.container is None and len(pod.containers) == 1:
        return next(iter(pod.containers.values()))
    return pod.containers.get(lease.profile.container or "")


def _end_of_holder(
    container: Container, lease: Lease, pod: ObservedPod, renewed: float
) -> DownNote | None:
    """The run that acquired the Lease has terminated."""
    if container.last_exit is None or (acquired := read_time(lease.acquire_time)) is None:
        return None
    if container.was_running_at(acquired):
        return None
    run = next((run for run in container.terminations[::-1] if run.started <= acquired), None)
    if run is None:
        return _end_by_later_run(container, max(acquired, renewed))
    if not _before_end(max(acquired, renewed), run):
        return None
    # In the run's last second, a run that the status does not show yet may have acquired the Lease.
    next_run_known = run is not container.terminations[-1] or container.running_since is not None
    if acquired >= run.finished and not (next_run_known or container.backing_off or pod.finished):
        return None
    return _note(run.exit, pod)


def _end_of_server(server: Container, pod: ObservedPod, renewed: float) -> DownNote | None:
    """Of the last run that began before the last renewal. A later run has its own reason."""
    run = next((run for run in server.terminations[::-1] if run.started <= renewed), None)
    return _note(run.exit, pod) if run else _end_by_later_run(server, renewed)


def _end_by_later_run(container: Container, moment: float) -> DownNote | None:
    """A container has one run at a time."""
    starts = [container.running_since or 0, *(run.started for run in container.terminations)]
    if container.last_exit is None or max(starts) <= moment:
        return None
    if container.terminations:
        return _NOT_SHOWN
    return DownNote(container.last_exit.reason, "the container has started again", ended=True)


def _of_finished_pod(lease: Lease, pod: ObservedPod, renewed: float) -> DownNote | None:
    """The kubelet says that nothing runs, whichever container held the Lease."""
    if not pod.finished or pod.node_lost:
        return None
    profile, containers = lease.profile, pod.containers.values()
    names = [name for name in (profile.server_container, profile.container) if name]
    ours = [pod.containers[name] for name in names if name in pod.containers] or [*containers]
    if not (pod.stopped_by_kubelet or (ours and all(each.terminated for each in ours))):
        return None
    runs = [run for each in containers for run in each.terminations]
    all_timed = ours and all(
        each.terminations and each.terminations[-1].exit == each.last_exit for each in ours
    )
    if all_timed and not any(_before_end(renewed, run) for run in runs):
        return None
    exits = [each.last_exit for each in ours if each.last_exit]
    if not names:  # Any of them may be the member's, and a failure says the most.
        exits.sort(key=lambda each: each.code in _CLEAN_EXIT_CODES)
    note = _note(exits[0], pod) if exits else DownNote("Failed", "the pod has failed", ended=True)
    return _with_cause(note, lease, pod)


def _of_silence(pod: ObservedPod) -> DownNote | None:
    """Why a member that is already down may be silent. Its process may still run."""
    if pod.node_lost:
        return DownNote(NODE_LOST, f"the node {pod.status.node} does not report", ended=False)
    disruption = pod.condition("DisruptionTarget")
    if pod.cause and disruption and disruption.reason == BY_TAINT:  # Usually, its node is lost.
        return DownNote(*pod.cause, ended=False)
    if pod.is_leaving and pod.alias is None:  # Deleting the mirror of a static pod stops nothing.
        return DownNote(POD_DELETED, "its pod was deleted", ended=False)
    return None


def _with_cause(note: DownNote, lease: Lease, pod: ObservedPod) -> DownNote:
    """What stopped the whole pod says more than an exit code. An earlier exit keeps its reason."""
    was_cut_short = note.reason in ("Error", POD_DELETED)
    if pod.cause and not pod.node_lost and (pod.stopped_by_kubelet or was_cut_short):
        return DownNote(*pod.cause, ended=True)
    if lease.down and lease.down.is_about_a_container:
        return lease.down._replace(ended=True)
    return note


def _before_end(moment: float, run: Termination) -> bool:
    return moment < run.finished + 1


def _note(end: Exit, pod: ObservedPod) -> DownNote:
    if pod.is_leaving and end.code in _CLEAN_EXIT_CODES and end.reason in ("Completed", "Error"):
        return DownNote(STOPPED, f"its pod was deleted; exit code {end.code}", ended=True)
    if pod.is_leaving and end == _KILLED:  # Many servers ignore SIGTERM.
        return DownNote(POD_DELETED, "killed after the grace period; exit code 137", ended=True)
    return DownNote(end.reason, f"exit code {end.code}", ended=True)
