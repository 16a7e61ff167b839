"""Which cluster to use, and how to log in. This loads quickly, for `--help`."""

from lease_identity.lease.durations import format_duration
from lease_identity.runtime.settings import (
    SettingError,
    Settings,
    as_given,
    at_commas,
    setting,
    switch,
    to_path,
    to_seconds,
)

DEADLINE = 5.0  # With the start-up, a silent API is reported within 10 s.
_FOREVER = 2.0**31


class ClusterSettings(Settings):
    kubeconfig: str | None = setting(
        to_path,
        "The kubeconfig file.",
        metavar="PATH",
        shown_default="the same as kubectl, then in-cluster",
    )
    context: str | None = setting(as_given, "The kubeconfig context.", metavar="NAME")


def _one_line(keyword: str, text: str) -> str:
    # An empty value is often a shell variable that is not set. Ignoring it would use other
    # credentials, or another cluster, than the user thinks.
    if not (text.strip() and text.strip().isprintable()):
        raise SettingError(keyword, "use one line of text that is not empty")
    return text


class KubectlSettings(Settings):
    """kubectl's flags that replace a part of the kubeconfig."""

    cluster: str | None = setting(_one_line, "Use this cluster of the kubeconfig.", metavar="NAME")
    user: str | None = setting(_one_line, "Use this user of the kubeconfig.", metavar="NAME")
    server: str | None = setting(
        _one_line, "The address of the API server.", metavar="URL", flags=("-s", "--server")
    )
    certificate_authority: str | None = setting(to_path, "The server's CA.", metavar="PATH")
    insecure_skip_tls_verify: bool = switch("Do not verify the server.")
    token: str | None = setting(_one_line, "Log in with this bearer token, and with nothing else.")
    as_user: str | None = setting(
        _one_line, "Impersonate this user.", metavar="USER", flags=("--as",)
    )
    as_groups: list[str] = setting(
        lambda keyword, texts: [_one_line(keyword, text) for text in texts],
        "Impersonate this group of users. You can repeat this flag.",
        unset=list,
        metavar="GROUP",
        flags=("--as-group",),
        repeat=at_commas,
    )
    request_timeout: float = setting(
        lambda keyword, text: min(to_seconds(keyword, text) or _FOREVER, _FOREVER),
        "How long to wait for each request. 0 waits forever.",
        default=format_duration(DEADLINE),
        metavar="DURATION",
    )

    def _check_together(self) -> None:
        super()._check_together()
        if self.certificate_authority and self.insecure_skip_tls_verify:
            raise SettingError("certificate_authority", "remove it, or --insecure-skip-tls-verify")
