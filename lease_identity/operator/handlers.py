"""The kopf handlers. They start, stop and report the manager, which has a thread of its own."""

import logging
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

import kopf

from lease_identity.collect.settings import DEFAULT_GC_CONCURRENCY
from lease_identity.hold.settings import DEFAULT_LEASE_DURATION, DEFAULT_RENEW_INTERVAL
from lease_identity.lease.naming import DEFAULT_GROUP, DEFAULT_NAMESPACE
from lease_identity.lease.requirements import RequirementError
from lease_identity.library.group import to_grace
from lease_identity.library.settings import OperatorSettings
from lease_identity.operator.membership import Membership
from lease_identity.operator.quiet import hide_next_line
from lease_identity.operator.standalone import operate
from lease_identity.runtime.manager import why_not_live, why_not_ready
from lease_identity.runtime.manager_thread import run_in_thread, wait_for_async
from lease_identity.runtime.settings import Duration, SettingError, StrPath, to_switch
from lease_identity.runtime.threads import latch

_POD_STOP_SECONDS = 1.0


def register(
    membership: Membership,
    registry: kopf.OperatorRegistry | None,
    is_stopping: Callable[[], bool] = lambda: True,
) -> None:
    """`is_stopping` tells a real stop from an exit of kopf that a restart will follow."""
    name = f"lease-identity/{membership.settings.group}"

    @kopf.on.startup(id=name, registry=registry, errors=kopf.ErrorsMode.PERMANENT)
    async def start(
        retry: int, settings: kopf.OperatorSettings, logger: kopf.Logger, **_: Any
    ) -> None:
        if retry > 0:
            await adapt(settings)
            return
        await join()
        if membership.instance.publisher is not None:
            # kopf calls us again after the operator's own handlers, which may change the settings.
            hide_next_line(logger, logging.ERROR)
            raise kopf.TemporaryError("waiting for the other startup handlers", delay=0)

    async def adapt(settings: kopf.OperatorSettings) -> None:
        try:
            membership.adapt(settings)
        except kopf.PermanentError:
            await membership.stop()  # kopf runs no cleanup after a startup that has failed.
            raise

    async def join() -> None:
        try:
            await membership.start()
        except SettingError as error:  # A port or a socket is taken.
            raise kopf.PermanentError(str(error)) from None
        except RequirementError as error:
            raise kopf.PermanentError(str(error)) from error

    @kopf.on.cleanup(id=name, registry=registry, errors=kopf.ErrorsMode.PERMANENT)
    async def stop(**_: Any) -> None:
        if is_stopping():
            await membership.stop()

    @kopf.on.probe(id=name, registry=registry)
    async def report(**_: Any) -> dict[str, Any]:
        # kopf's probe is for liveness, so a fault of the API is reported but does not fail it.
        if membership.thread.ended.done():
            raise kopf.PermanentError(
                str(membership.thread.refusal or "lease-identity has stopped")
            )
        runnables = membership.thread.manager.runnables
        if problems := why_not_live(runnables):
            raise kopf.PermanentError("; ".join(problems))
        me, problems = membership.identity, why_not_ready(runnables)
        return {"lease": me.name, "state": me.state, "ready": not problems, "problems": problems}


async def run_operator(membership: Membership, stopping: Future[None]) -> None:
    """`lease-identity run`: a kopf of our own, with these handlers."""

    def new_registry() -> kopf.OperatorRegistry:
        register(membership, registry := kopf.OperatorRegistry(), stopping.done)
        return registry

    await operate(membership, new_registry, stopping)


def _register_pod_watch(membership: Membership, registry: kopf.OperatorRegistry | None) -> None:
    """The pods get a kopf of their own. In the program's, a 403 on pods would end the program."""
    name = f"lease-identity/{membership.settings.group}/pods"
    running: list[Future[None]] = []

    @kopf.on.startup(id=name, registry=registry, errors=kopf.ErrorsMode.PERMANENT)
    async def start(**_: Any) -> None:
        stopping = membership.thread.ended
        running.append(ended := latch())
        run_in_thread("kopf", lambda: operate(membership, kopf.OperatorRegistry, stopping), ended)

    @kopf.on.cleanup(id=name, registry=registry, errors=kopf.ErrorsMode.PERMANENT)
    async def stop(**_: Any) -> None:
        while running:
            await wait_for_async(running.pop(), _POD_STOP_SECONDS)


def install(
    *,
    group: str = DEFAULT_GROUP,
    namespace: str = DEFAULT_NAMESPACE,
    labels: Mapping[str, str] | None = None,
    hostname: str | None = None,
    renew_interval: Duration = DEFAULT_RENEW_INTERVAL,
    lease_duration: Duration = DEFAULT_LEASE_DURATION,
    stable_id: str | None = None,
    release: bool | None = None,
    pod: str | None = None,
    pod_uid: str | None = None,
    container: str | None = None,
    server_container: str | None = None,
    address: str | None = None,
    data: Mapping[str, str] | None = None,
    stats: bool = False,
    probe: str | None = None,
    probe_headers: Mapping[str, str] | None = None,
    probe_ca: StrPath | None = None,
    probe_cert: StrPath | None = None,
    probe_key: StrPath | None = None,
    probe_insecure: bool = False,
    probe_timeout: Duration | None = None,
    probe_failures: int | None = None,
    gc: str | bool = "on",
    gc_concurrency: int = DEFAULT_GC_CONCURRENCY,
    watch_group: str | Sequence[str] | None = None,
    all_groups: bool = False,
    all_namespaces: bool = False,
    pods: bool = False,
    events: bool = False,
    expected: int | str | None = None,
    takes_keys: bool = False,
    grace: Duration | None = None,
    listen: str | None = None,
    members_listen: str | None = None,
    grpc_listen: str | None = None,
    socket: StrPath | None = None,
    kubeconfig: StrPath | None = None,
    context: str | None = None,
    registry: kopf.OperatorRegistry | None = None,
) -> Membership:
    """Make a kopf operator hold a Lease, and collect the expired Leases of its group.

    The keywords are the flags of `lease-identity run`, and a wrong one raises `SettingError`.
    Metrics are served only if `listen` is given. A replica takes keys from its first use of them,
    or its first object if it has a `sharded` handler, or its start with `takes_keys`. The startup
    waits until the group's requirements are checked, and fails if they refuse this replica.
    """
    settings = OperatorSettings(
        group=group,
        namespace=namespace,
        labels=labels,
        hostname=hostname,
        renew_interval=renew_interval,
        lease_duration=lease_duration,
        stable_id=stable_id,
        release=release,
        pod=pod,
        pod_uid=pod_uid,
        container=container,
        server_container=server_container,
        address=address,
        data=data,
        stats=stats,
        probe=probe,
        probe_headers=probe_headers,
        probe_ca=probe_ca,
        probe_cert=probe_cert,
        probe_key=probe_key,
        probe_insecure=probe_insecure,
        probe_timeout=probe_timeout,
        probe_failures=probe_failures,
        kubeconfig=kubeconfig,
        context=context,
        gc=gc,
        gc_concurrency=gc_concurrency,
        watch_group=watch_group,
        all_groups=all_groups,
        all_namespaces=all_namespaces,
        pods=pods,
        events=events,
        expected=expected,
        listen=listen,
        members_listen=members_listen,
        grpc_listen=grpc_listen,
        socket=socket,
    )
    takes_keys = to_switch("takes_keys", takes_keys)
    membership = Membership(settings, installed=True, takes_keys=takes_keys, grace=to_grace(grace))
    register(membership, registry)
    if pods:
        _register_pod_watch(membership, registry)
    return membership
