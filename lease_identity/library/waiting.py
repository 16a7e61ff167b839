"""`wait_for_members`: the command `wait`, in a program."""

import math
from collections.abc import Mapping, Sequence

from lease_identity.core.conditions import make_conditions
from lease_identity.core.expected import make_expectation
from lease_identity.core.gate import WaitResult
from lease_identity.core.scope import read_scope
from lease_identity.core.settings import DEFAULT_RENEW_INTERVAL, Duration, to_timeout
from lease_identity.kube.cluster import StrPath, load_cluster
from lease_identity.manager.runnable import log
from lease_identity.watch.gate import Gate


async def wait_for_members(
    *,
    group: str | None = None,
    namespace: str | None = None,
    expected: int | str | None = None,
    all: Mapping[str, str] | None = None,
    supports: Mapping[str, str | Sequence[str]] | None = None,
    agree: str | Sequence[str] | None = None,
    selector: str | None = None,
    apiservers: bool = False,
    renew_interval: Duration = DEFAULT_RENEW_INTERVAL,
    kubeconfig: StrPath | None = None,
    context: str | None = None,
    timeout: Duration | None = 300.0,
) -> WaitResult:
    """Return when the conditions hold together. The keywords are the flags of `wait`.

    After `timeout` (0 checks once, and None waits forever) it raises `WaitTimeout`, or `ApiError`
    if the API could not be read at the end. Earlier failures of the API do not raise.
    """
    scope = read_scope(locals())
    conditions = make_conditions(
        counts=expected is not None, all=all, supports=supports, agree=agree
    )
    seconds = math.inf if timeout is None else to_timeout("timeout", timeout, may_be_zero=True)
    expectation = make_expectation(expected, scope)
    gate = Gate(load_cluster(kubeconfig, context), scope, conditions, expectation)
    return await gate.wait(
        seconds, lambda line: log.info("waiting: %s", line, extra={"event": "waiting"})
    )
