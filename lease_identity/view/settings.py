"""Which Leases an instance reads, and which group each Lease is counted in."""

from collections.abc import Mapping, Sequence
from typing import Any

from lease_identity.lease import naming
from lease_identity.lease.naming import DEFAULT_GROUP, DEFAULT_NAMESPACE
from lease_identity.runtime.settings import (
    DEFAULT_RENEW_INTERVAL,
    Duration,
    SettingError,
    check_group,
    check_interval,
    check_namespace,
    check_switch,
    to_seconds,
)
from lease_identity.runtime.text import quoted
from lease_identity.view.rules.scope import APISERVER, Scope, group_selector

_APISERVER_NAMESPACE = "kube-system"
_KEYWORDS = (
    *("namespace", "group", "renew_interval", "watch_group", "selector", "apiservers"),
    *("all_groups", "all_namespaces"),
)


def read_scope(keywords: Mapping[str, Any], *, holds: bool = False) -> Scope:
    """The scope that the flags of a command select, or keywords with the same names."""
    return make_scope(
        **{name: keywords[name] for name in _KEYWORDS if name in keywords}, holds=holds
    )


def make_scope(
    *,
    namespace: str | None = None,
    group: str | None = None,
    renew_interval: Duration = DEFAULT_RENEW_INTERVAL,
    watch_group: str | Sequence[str] | None = (),
    selector: str | None = None,
    apiservers: bool = False,
    all_groups: bool = False,
    all_namespaces: bool = False,
    holds: bool = False,
) -> Scope:
    """Validate the settings that select the Leases. If it `holds` one, `group` is its own group."""
    check_interval(interval := to_seconds("renew_interval", renew_interval))
    check_switch("all_groups", all_groups)
    check_switch("all_namespaces", all_namespaces)
    discovers = all_groups or all_namespaces
    if discovers and (apiservers or selector is not None):
        problem = "this selects one group, so it cannot be used with --all-groups or -A"
        raise SettingError("apiservers" if apiservers else "selector", problem)
    if apiservers:
        return _apiserver_scope(namespace, group, selector, interval)

    check_namespace(namespace := DEFAULT_NAMESPACE if namespace is None else namespace)
    check_group("group", own := DEFAULT_GROUP if group is None else group)
    groups = (own, *(each for each in read_watch_groups(watch_group) if each != own))
    only_name = None
    if discovers and not holds:
        if group is not None and not all_namespaces:
            raise SettingError("group", "this selects one group; remove it, or --all-groups")
        groups, only_name = (), group

    relabels = group is not None and selector is not None
    if selector is None:
        names = [only_name] if only_name else [] if discovers else groups
        selector = group_selector(naming.GROUP_LABEL, names)
    elif not isinstance(selector, str) or (selector and not naming.is_selector(selector)):
        raise SettingError(
            "selector",
            f"{quoted(selector)} is not a valid label selector; example: 'app=web,zone in (a,b)'",
        )
    return Scope(
        namespace=namespace,
        groups=groups,
        renew_interval=interval,
        selector=selector,
        all_groups=discovers,
        all_namespaces=all_namespaces,
        only_name=only_name,
        relabels=relabels,
    )


def read_watch_groups(value: str | Sequence[str] | None) -> list[str]:
    """Each text may hold several names, with commas between them."""
    texts: Sequence[Any] = (
        value if isinstance(value, list | tuple) else [] if value is None else [value]
    )
    names: list[str] = []
    for text in texts:
        parts = [part.strip() for part in text.split(",")] if isinstance(text, str) else [text]
        for name in [*filter(None, parts)] or [text]:
            check_group("watch_group", name)
            names.append(name)
    return [*dict.fromkeys(names)]


def _apiserver_scope(
    namespace: str | None, group: str | None, selector: str | None, renew_interval: float
) -> Scope:
    fix = "remove this setting"
    if namespace not in (None, _APISERVER_NAMESPACE):
        raise SettingError("namespace", f"the apiservers' Leases are in kube-system; {fix}")
    if group not in (None, APISERVER):
        raise SettingError("group", f"the apiservers' group is {APISERVER}; {fix}")
    if selector is not None:
        raise SettingError("selector", f"the apiservers' Leases have their own labels; {fix}")
    return Scope(
        namespace=_APISERVER_NAMESPACE,
        groups=(APISERVER,),
        renew_interval=renew_interval,
        selector="",
        apiservers=True,
    )
