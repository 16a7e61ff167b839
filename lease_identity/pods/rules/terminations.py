"""Which down note, if any, the status of a pod proves for a Lease.

A holder and its kubelet use the same clock, the node's, so their times can be compared even if that
clock is wrong. But the kubelet rounds its times down to the second. If a second leaves it unclear
which run of a container holds the Lease, there is no note: missed renewals still show the crash.
"""

from lease_identity.lease.down_note import DownNote
from lease_identity.lease.lease import Lease, read_time
from lease_identity.pods.rules.status import Container, ObservedPod, Termination

_CLEAN_EXIT_CODES = (0, 143)  # 143 is the result of SIGTERM.


def note_to_write(lease: Lease, pod: ObservedPod) -> DownNote | None:
    """None also if the Lease already has a note that says as much."""
    profile = lease.profile
    if profile.pod is None or profile.pod.uid != pod.uid or lease.renewed is None:
        return None
    if profile.server_container is not None:
        note = _of_server(pod.containers.get(profile.server_container), pod, lease.renewed)
    else:
        note = _of_holder(_holders_container(lease, pod), pod, lease)
    return note if note and note.replaces(lease.down) else None


def _holders_container(lease: Lease, pod: ObservedPod) -> Container | None:
    if lease.profile.container is None and len(pod.containers) == 1:
        return next(iter(pod.containers.values()))
    return pod.containers.get(lease.profile.container or "")


def _of_holder(container: Container | None, pod: ObservedPod, lease: Lease) -> DownNote | None:
    """The run that acquired the Lease has terminated."""
    acquired = read_time(lease.acquire_time)
    if container is None or acquired is None or lease.renewed is None:
        return None
    run = next((run for run in container.terminations[::-1] if run.started <= acquired), None)
    if run is None or container.was_running_at(acquired):
        return None
    if not _before_end(max(acquired, lease.renewed), run):
        return None
    # In the run's last second, a run that the status does not show yet may have acquired the Lease.
    next_run_known = run is not container.terminations[-1] or container.running_since is not None
    if acquired >= run.finished and not (next_run_known or container.backing_off or pod.finished):
        return None
    return _note(run, ended=True)


def _of_server(server: Container | None, pod: ObservedPod, renewed: float) -> DownNote | None:
    """The server has terminated since the last renewal. It may restart under the same Lease."""
    if server is None or not server.terminations:
        return None
    run = server.terminations[-1]
    if pod.finished and server.terminated:
        # The sidecar stops last, and may have renewed after the server's exit.
        runs = (each for container in pod.containers.values() for each in container.terminations)
        return _note(run, ended=True) if any(_before_end(renewed, each) for each in runs) else None
    # In a rollout the server stops first, and the sidecar releases the Lease a moment later.
    leaving = pod.status.deletion_time is not None and run.exit_code in _CLEAN_EXIT_CODES
    if leaving or server.was_running_at(renewed) or not _before_end(renewed, run):
        return None
    return _note(run, ended=False)


def _before_end(moment: float, run: Termination) -> bool:
    return moment < run.finished + 1


def _note(run: Termination, *, ended: bool) -> DownNote:
    return DownNote(run.reason, f"exit code {run.exit_code}", ended)
